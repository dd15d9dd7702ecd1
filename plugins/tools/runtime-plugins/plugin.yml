name: runtime-plugins
version: 0.1.0
description: Lets the model write plugins in JavaScript, for its own session
optional: [user/approval]
config:
  type: object
  additionalProperties: false
  properties:
    ask:
      description: Whether a plugin that uses tools needs your approval to start
      type: boolean
      default: true
