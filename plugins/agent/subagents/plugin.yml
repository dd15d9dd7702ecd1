name: subagents
version: 0.1.0
description: Lets the agent hand work to other agents, which have no more rights or budget than it has
optional: [agent/usage]
config:
  type: object
  additionalProperties: false
  properties:
    maxDepth:
      description: How many generations of subagents there may be
      type: integer
      minimum: 1
      maximum: 16
      default: 3
    maxRunning:
      description: How many children of one agent may work at once
      type: integer
      minimum: 1
      maximum: 256
      default: 20
