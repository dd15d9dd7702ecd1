# The guided choice of a provider, for front ends on a terminal.
- insert:
    - id: model-setup
      plugin: model-setup
      grant:
        provide: [llm/setup]
        call: [host/credentials, host/stdio, llm/models]
        editSettings: [model, providers]
