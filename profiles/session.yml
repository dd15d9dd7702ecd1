bundles: [base, rewind, session]
command:
  about: List, read, search, copy, check and delete sessions
  subcommands:
    - name: list
      about: List sessions, the most recently active first
      options:
        - &here { name: here, type: flag, help: Only the sessions of this directory }
        - { name: limit, short: n, type: integer, min: 1, max: 4294967295, value: N, help: At most this many }
        - &json { name: json, type: flag, help: Print JSON }
    - name: show
      about: Print a session's whole transcript
      positionals: [&id { name: session, key: id, value: ID, required: true, help: The session }]
      options:
        - { name: full, type: flag, help: "With reasoning, what plugins told the model, and calls and results in full" }
        - *json
    - name: search
      about: Find text in messages, tool calls and results
      positionals: [{ name: text, type: words, required: true, help: "Literal text, in any letter case" }]
      options:
        - *here
        - { name: session, key: ids, many: true, value: ID, help: Only in this session }
        - { name: limit, short: n, type: integer, min: 1, max: 100000, value: N, help: At most this many matches; 20 by default }
        - *json
    - name: fork
      about: Copy a session's finished turns into a new one, and print its id
      positionals: [*id]
      options:
        - { name: at, type: integer, value: SEQ, help: "The last event to copy, such as an end of turn that `show` numbers" }
        - &new-id { name: id, key: newId, value: ID, help: The new session's id }
        - &cwd { name: cwd, type: directory, value: DIR, help: The directory that the new session works in }
        - *json
    - name: rewind
      about: Fork a session at an earlier turn, and put back the files that its file tools changed since
      afterHelp: It shows the diff first, and on a terminal asks. What commands did is not undone
      positionals: [*id]
      options:
        - { name: to, type: integer, max: 4294967295, required: true, value: TURN, help: The last turn to keep; 0 is the start }
        - { name: conflicts, value: HOW, choices: [keep, overwrite], help: What to do with files that someone else changed too }
        - { name: dry-run, key: dryRun, type: flag, help: Only show the diff }
        - { name: "yes", short: "y", type: flag, help: Do not ask }
        - *json
    - name: export
      about: "Print a session as JSONL: a header line, then its events"
      positionals: [*id]
      options: [{ name: json, type: flag, help: Changes nothing }]
    - name: import
      about: Store exports or dsh logs, plain or zstd, and print their ids
      positionals:
        - { name: files, value: FILE, many: true, required: true, help: "A log, a directory of logs, or - for standard input" }
      options: [*new-id, *cwd, *json]
    - name: verify
      about: Rebuild every request from the log, and check it against the hash logged when it was sent
      positionals: [{ name: ids, value: ID, many: true, help: The sessions; by default all }]
      options: [*json]
    - name: replay
      about: Run a session again, with no model and no tools' effects, and show the first difference
      afterHelp: "Give the plugins to try with --patch. Exit status: 0 no difference, 1 a difference or a failure"
      positionals: [*id]
      options:
        - { name: ignore, many: true, value: PART, choices: [prompt, tools, context], help: Leave this out of the comparison }
        - *json
    - name: delete
      about: Remove sessions for good; their forks stay whole
      positionals: [{ name: ids, value: ID, many: true, required: true, help: The sessions }]
