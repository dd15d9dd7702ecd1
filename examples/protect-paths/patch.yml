- insert:
    - id: protect-paths
      plugin: ./protect-paths.wasm
      # If the policy cannot load, tenon does not start without it.
      required: true
      config: { deny: ["*.lock"], ask: [migrations/*] }
      grant:
        listen: [tools/pre-execute]
