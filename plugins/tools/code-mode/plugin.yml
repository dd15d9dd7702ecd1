name: code-mode
version: 0.1.0
description: Lets the model call tools from a program
config:
  type: object
  additionalProperties: false
  properties:
    maxParallelCalls:
      description: How many of a program's calls may run at once
      type: integer
      minimum: 1
      maximum: 1000
      default: 10
    maxCalls:
      description: How many calls a program may make
      type: integer
      minimum: 1
      default: 10000
    timeoutMs:
      description: How long a program may take, waiting included
      type: integer
      minimum: 1
      default: 600000
