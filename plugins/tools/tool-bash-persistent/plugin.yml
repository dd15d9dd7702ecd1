name: tool-bash-persistent
version: 0.1.0
description: A bash tool with one shell for each agent, so that the directory and variables carry over
config:
  type: object
  additionalProperties: false
  properties:
    timeoutMs:
      description: How long a command may run
      type: integer
      minimum: 1
      default: 300000
