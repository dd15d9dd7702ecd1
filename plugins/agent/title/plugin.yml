name: title
version: 0.1.0
description: Names each session after its first prompt
config:
  type: object
  additionalProperties: false
  properties:
    generate:
      description: Also asks the session's model for a title, in the background, which costs one small request
      type: boolean
      default: false
