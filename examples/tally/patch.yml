- insert:
    - id: tally
      plugin: ./tally.wasm
      grant:
        provide: ["example:tally/counter"]
        call: ["example:tally/changed"]
