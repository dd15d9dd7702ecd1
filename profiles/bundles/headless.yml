# `tenon run`.
- insert:
    - id: headless
      plugin: headless
      required: true
      grant:
        provide: [host/app]
        call: [agent/agents, host/sessions, host/stdio]
        read: ["*"]
        env: [NO_COLOR, TERM]
