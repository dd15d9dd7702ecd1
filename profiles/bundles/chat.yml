# `tenon`, the chat in the terminal.
- include: setup
- include: rewind
- insert:
    - id: chat
      plugin: chat
      required: true
      grant:
        provide: [host/app]
        listen: [user/approver, user/questions]
        call:
          - agent/agents
          - agent/inbox
          - agent/usage
          - exec/fs
          - exec/fs-write
          - exec/rewind
          - exec/shell
          - host/plugins
          - host/sessions
          - host/stdio
          - llm/models
          - llm/setup
        read: ["*"]
        env: [NO_COLOR, TERM]
