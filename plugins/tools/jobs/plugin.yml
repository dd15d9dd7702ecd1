name: jobs
version: 0.1.0
description: Keeps the agent's background jobs, and gives it tools to read and stop them
optional: [agent/inbox]
config:
  type: object
  additionalProperties: false
  properties:
    maxRunning:
      description: How many jobs one agent may have running
      type: integer
      minimum: 1
      default: 10
