# `tenon auth` and `tenon models`.
- include: setup
- insert:
    - id: provider-command
      plugin: provider-command
      required: true
      grant:
        provide: [host/app]
        call: [host/credentials, host/stdio, llm/models, llm/setup]
