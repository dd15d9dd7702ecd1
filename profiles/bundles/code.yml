# Programs that the model writes. The engine is loaded only when one runs.
- insert:
    - id: js-engine
      plugin: js-engine
      limits: { memoryMiB: 512, cpuMs: 60000 }
      grant:
        provide: [code/engine]
    - id: code-mode
      plugin: code-mode
      limits: { cpuMs: 60000 }
      grant:
        call: [code/engine, tools/runtime]
        append: [tool/code-dispatch, tool/code-dispatch-start]
        may: [vouch-read-only]
    - id: workflow
      plugin: workflow
      grant:
        call: [agent/subagents, code/engine, tools/validator]
    - id: runtime-plugins
      plugin: runtime-plugins
      disabled: true
      limits: { cpuMs: 60000 }
      grant:
        call: [code/engine, tools/runtime, tools/validator, user/approval]
        append: [runtime-plugin/changed, tool/code-dispatch, tool/code-dispatch-start]
        read: [agent/options]
        may: [vouch-read-only]
