name: budget
version: 0.1.0
description: Stops a turn that has used up its steps, tokens or time
optional: [agent/usage]
config:
  type: object
  additionalProperties: false
  properties:
    maxSteps:
      description: Steps a turn, unless the agent's options say otherwise
      type: integer
      minimum: 1
      maximum: 4294967295
      default: 1000
    maxTokens:
      description: Tokens a turn, in and out, cached or not
      type: integer
      minimum: 1
    timeoutMs:
      description: Milliseconds a turn
      type: integer
      minimum: 1
