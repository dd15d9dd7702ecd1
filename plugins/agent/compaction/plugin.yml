name: compaction
version: 0.1.0
description: Keeps the conversation within the model's context window, by pruning results and summarizing
config:
  type: object
  additionalProperties: false
  properties:
    threshold:
      description: The share of the window at which compaction starts
      type: number
      minimum: 0.05
      maximum: 1
      default: 0.8
    keep:
      description: The share of the window that the newest messages keep, word for word
      type: number
      minimum: 0
      maximum: 0.5
      default: 0.16
    summaryTokens:
      description: The most that a summary may take; never more than a quarter of the window
      type: integer
      minimum: 256
      maximum: 1000000
      default: 8192
