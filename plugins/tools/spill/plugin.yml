name: spill
version: 0.1.0
description: Stores a large tool result with the session, shows the model its ends, and lets it read the rest
config:
  type: object
  additionalProperties: false
  properties:
    maxInlineBytes:
      description: The most text that a result puts in the conversation
      type: integer
      minimum: 1024
      maximum: 16777216
      default: 50000
