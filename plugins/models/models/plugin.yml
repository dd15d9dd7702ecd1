name: models
version: 0.1.0
description: Finds each model's route, and sends requests to that route's adapter
defaults: [llm/stream]
config:
  type: object
  additionalProperties: false
  properties:
    routes:
      description: Ready routes by name, in the form of `providers` in settings.yaml. The first with a key is the default
      type: object
      additionalProperties: { type: object }
