- id: llm-replay
  disabled: false
  config:
    script:
      - calls: [{ name: write, arguments: { file_path: src/../Cargo.lock, content: x } }]
      - expect: Cargo.lock is protected
        calls: [{ name: write, arguments: { file_path: migrations/1.sql, content: x } }]
      - expect: changes only with approval
        calls: [{ name: write, arguments: { file_path: notes.txt, content: written } }]
      - calls: [{ name: read, arguments: { file_path: notes.txt } }]
      - expect: written
        text: Done
