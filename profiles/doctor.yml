bundles: [base, doctor]
command:
  about: Check the home, cache, sandbox, plugins and provider, and say how to mend each
  afterHelp: "Exit status: 0 nothing failed, 1 something did"
  options:
    - { name: offline, type: flag, help: Do not contact the provider }
    - { name: json, type: flag, help: Print JSON }
