bundles: [base, sdk]
command:
  about: Serve a program over the JSON-RPC SDK protocol, on standard input and output
  optionSets: [agent]
