bundles: [base, chat]
oneThread: true
command:
  about: Chat in the terminal
  optionSets: [session, agent]
  options:
    - { name: resume, short: r, type: flag, conflicts: [session, continue], help: Pick the session to continue from a list }
