name: shell
version: 0.1.0
description: Runs bash commands with a time limit and bounded output
config:
  type: object
  additionalProperties: false
  properties:
    timeoutMs:
      description: How long a command may run, unless it asks for another limit
      type: integer
      minimum: 1
      default: 60000
    maxTimeoutMs:
      description: The longest limit that a command can ask for
      type: integer
      minimum: 1
      default: 600000
    maxOutputBytes:
      description: Output beyond this, of both streams together, is cut from the middle
      type: integer
      minimum: 256
      maximum: 1048576
      default: 48000
