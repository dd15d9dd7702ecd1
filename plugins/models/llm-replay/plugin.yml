name: llm-replay
version: 0.1.0
description: Plays a model's side from a script, with no network and no key
config:
  type: object
  additionalProperties: false
  properties:
    script:
      description: The replies of a session, in order
      type: array
      items: { type: object }
    aside:
      description: The text for each purpose of a request apart from the conversation, such as a title
      type: object
      additionalProperties: { type: string }
    delayMs:
      description: A pause before each word
      type: integer
      minimum: 0
    contextWindow:
      type: integer
      minimum: 1
