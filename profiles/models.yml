bundles: [base, providers]
command:
  about: List the models that are ready to use
  positionals: [{ name: route, key: name, value: ROUTE, help: Ask this route's server which models it has }]
  options: [{ name: json, type: flag, help: Print JSON }]
