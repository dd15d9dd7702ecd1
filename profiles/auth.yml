bundles: [models, providers]
closed: true
command:
  about: Store, list and remove keys
  subcommands:
    - name: set
      about: Store a key, which is read from standard input; with no name, choose a provider step by step
      positionals:
        - { name: name, type: words, value: NAME, help: "A route, such as deepseek, or a key's name, such as MY_API_KEY" }
    - name: list
      about: List the keys that are set, without their values
      options: [{ name: json, type: flag, help: Print JSON }]
    - name: remove
      about: Remove a stored key
      positionals: [{ name: name, value: NAME, required: true, help: A route or a key's name }]
