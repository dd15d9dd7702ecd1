name: approval
version: 0.1.0
description: Asks you before the agent does what needs approval, and remembers what you allow for the session
config:
  type: object
  additionalProperties: false
  properties:
    policy:
      description: "`never` rejects every request without asking"
      enum: [ask, never]
      default: ask
