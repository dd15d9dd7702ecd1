# `tenon acp`.
- insert:
    - id: acp
      plugin: acp
      required: true
      grant:
        provide: [host/app]
        call: [agent/agents, agent/usage, exec/fs, host/jobs, host/sessions, host/stdio, llm/models, mcp/servers]
        listen: [session/event, session/status, user/approver, user/questions]
        read: ["*"]
# An editor's servers also reach subagents, where no file names any.
- { id: mcp, when: null }
