# Puts the plugin in the place of the shipped loop, with that row's grant: tenon --patch patch.yml
- id: agent-loop
  plugin: ./my-plugin.wasm
