name: workflow
version: 0.1.0
description: Lets the model direct many subagents from a script
config:
  type: object
  additionalProperties: false
  properties:
    maxParallelAgents:
      description: How many of a script's agents may work at once
      type: integer
      minimum: 1
      maximum: 256
      default: 10
    maxAgents:
      description: How many agents a script may start
      type: integer
      minimum: 1
      default: 1000
