# The model's side of the demo's second part. Its command holds the turn open until run.sh has swapped the plugin.
- id: llm-replay
  disabled: false
  config:
    script:
      - calls: [{ name: february, arguments: { year: 1900 } }]
      - expect: 29 days
        text: The plugin says 29, which is wrong. I'll wait for a mended one.
        calls:
          - name: bash
            arguments:
              command: touch waiting; until [ -e swapped ]; do sleep 0.1; done
              description: Wait for the swap
      - calls: [{ name: february, arguments: { year: 1900 } }]
      - expect: 28 days
        text: In one turn, the plugin said 29 days before the swap and 28 after it.
