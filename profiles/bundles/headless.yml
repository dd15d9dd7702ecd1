# `tenon run`.
- include: setup
# There is nobody to ask.
- { id: tool-ask, disabled: true }
- insert:
    - id: headless
      plugin: headless
      required: true
      grant:
        provide: [host/app]
        call: [agent/agents, agent/subagents, agent/usage, host/sessions, host/stdio, llm/setup]
        read: ["*"]
        env: [NO_COLOR, TERM]
