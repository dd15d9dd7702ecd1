# Loads the plugin for one run: tenon --patch patch.yml
- insert:
    - id: my-plugin
      plugin: ./my-plugin.wasm
      grant:
        listen: [tools/pre-execute]
