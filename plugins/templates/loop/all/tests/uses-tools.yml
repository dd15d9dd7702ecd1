# `tenon plugin test` runs a task with this patch, in which the model follows a script.
- id: llm-replay
  disabled: false
  config:
    script:
      - calls: [{ name: write, arguments: { file_path: note.txt, content: Remember the milk } }]
      - calls: [{ name: read, arguments: { file_path: note.txt } }]
      - expect: Remember the milk
        text: Noted
