# `tenon plugin test` runs a task with this patch, in which the model follows a script.
- id: llm-replay
  disabled: false
  config:
    script:
      - calls: [{ name: greet, arguments: { name: Ada } }]
      - expect: Hello, Ada!
        text: Done
