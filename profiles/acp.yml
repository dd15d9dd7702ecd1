bundles: [base, acp]
command:
  about: Serve an editor over the Agent Client Protocol, on standard input and output
  optionSets: [agent]
