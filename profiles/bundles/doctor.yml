# `tenon doctor`.
- insert:
    - id: doctor
      plugin: doctor
      required: true
      grant:
        provide: [host/app]
        call: [host/plugins, host/sessions, host/stdio, llm/models]
