name: system-prompt
version: 0.1.0
description: Joins the system prompt from sections, and tells the model of facts that change
config:
  type: object
  additionalProperties: false
  properties:
    identity:
      description: Takes the place of the built-in opening of the prompt
      type: string
    persona:
      description: Instructions that follow the opening
      type: string
    factTimeoutMs:
      description: How long a plugin may take to give a fact
      type: integer
      minimum: 1
      default: 30000
