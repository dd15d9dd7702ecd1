name: protect-paths
version: 0.1.0
description: Keeps the file tools from changing files with certain names
required: true
config:
  type: object
  additionalProperties: false
  properties:
    deny: { type: array, items: { type: string }, description: Patterns of files that are never changed }
    ask: { type: array, items: { type: string }, description: Patterns of files that are changed only with approval }
