# Agents, their inboxes, and the loop that runs them.
- insert:
    - id: agents
      plugin: agents
      grant:
        provide: [agent/agents, agent/claims, agent/inbox]
        call: [agent/setup, agent/subagents, host/jobs, host/sessions, llm/models, user/command]
        append: [agent/inbox/spliced, agent/options, command/*]
        read: [agent/inbox/spliced, agent/options, subagent/started]
    - id: agent-loop
      plugin: agent-loop
      grant:
        provide: [session/job]
        call:
          - agent/claims
          - agent/inbox
          - agent/pre-step
          - agent/request
          - agent/request-error
          - agent/turn-stopping
          - host/jobs
          - llm/models
          - prompt/system
          - tools/runtime
        append: [agent/truncated, assistant/*, request/*, step/*, turn/*, user/message]
        read: [agent/options, agent/truncated, assistant/*, request/*, step/*, tool/*, turn/*, user/message]
