# `tenon plugin test` runs a task with this patch, in which the model follows a script.
- id: llm-replay
  disabled: false
  config:
    script:
      - calls: [{ name: bash, arguments: { command: git push, description: Publish } }]
      - expect: pushing is left to people
        calls: [{ name: bash, arguments: { command: echo $((6 * 7)), description: Multiply } }]
      - expect: "42"
        text: Done
