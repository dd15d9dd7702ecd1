# `tenon sdk`.
- insert:
    - id: sdk-server
      plugin: sdk-server
      required: true
      config:
        providerAliases: { deepseek-official: deepseek }
      grant:
        provide: [host/app]
        call: [agent/agents, agent/subagents, exec/fs, host/jobs, host/sessions, host/stdio, llm/models]
        listen: [session/event, session/status, user/approver, user/questions]
        read: ["*"]
        # Only the client knows what its tools do.
        may: [vouch-read-only]
