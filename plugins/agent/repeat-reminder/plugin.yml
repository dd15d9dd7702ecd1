name: repeat-reminder
version: 0.1.0
description: Tells the model when it keeps making the same tool call
config:
  type: object
  additionalProperties: false
  properties:
    thresholds:
      description: The numbers of equal calls in a row at which the model is told
      type: array
      items: { type: integer, minimum: 2, maximum: 1000000 }
      default: [3, 5, 8]
    include:
      description: The tools to watch, by name or with `*`; all if empty
      type: array
      items: { type: string }
    exclude:
      description: Tools whose calls neither count nor end a run
      type: array
      items: { type: string }
