bundles: [base, headless]
oneThread: true
command:
  about: Run one task and print the answer
  afterHelp: "Exit status: 0 completed, 1 failed, 2 usage, 130 interrupted"
  optionSets: [session, agent]
  positionals:
    - { name: task, type: words, required: true, help: "What to do, or - to read it from standard input" }
