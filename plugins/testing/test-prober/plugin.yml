name: test-prober
version: 0.1.0
description: A tool that tries each thing that a grant can allow
asks:
  env: [PROBER_ASKED]
config:
  type: object
  additionalProperties: false
  properties:
    name: { type: string, default: probe, description: The tool's name }
    eager: { type: array }
    level: { type: integer, minimum: 1 }
