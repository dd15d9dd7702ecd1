# The tool pipeline and the system prompt.
- insert:
    - id: tools
      plugin: tools
      grant:
        provide: [tools/runtime, tools/execute]
        call:
          - agent/inbox
          - tools/execute
          - tools/guard
          - tools/post-execute
          - tools/pre-execute
          - tools/tool
          - tools/validator
          - user/approval
        append: [tool/call, tool/result]
        read: [agent/options]
    - id: validator
      plugin: validator
      grant:
        provide: [tools/validator]
    - id: system-prompt
      plugin: system-prompt
      grant:
        provide: [prompt/system]
        listen: [agent/pre-step]
        call: [prompt/assemble, prompt/fact]
        read: [user/message]
