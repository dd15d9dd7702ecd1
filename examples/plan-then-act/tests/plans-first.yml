- id: llm-replay
  disabled: false
  config:
    script:
      - expect: numbered plan
        text: 1. Multiply.
      - expect: carry out your plan
        calls: [{ name: bash, arguments: { command: echo $((6 * 7)), description: Multiply } }]
      - expect: "42"
        text: It is 42
