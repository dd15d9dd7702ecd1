# `tenon run`.
- include: setup
- insert:
    - id: headless
      plugin: headless
      required: true
      grant:
        provide: [host/app]
        call: [agent/agents, agent/usage, host/sessions, host/stdio, llm/setup]
        read: ["*"]
        env: [NO_COLOR, TERM]
