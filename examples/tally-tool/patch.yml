# Use it together with the provider: tenon --patch ../tally/patch.yml --patch patch.yml
- insert:
    - id: tally-tool
      plugin: ./tally-tool.wasm
      grant:
        call: ["example:tally/counter"]
        listen: ["example:tally/changed"]
