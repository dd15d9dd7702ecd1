name: tool-search
version: 0.1.0
description: The tools glob and grep
config:
  type: object
  additionalProperties: false
  properties:
    maxPaths: { type: integer, minimum: 1, default: 100, description: The most files that glob lists }
    maxMatches: { type: integer, minimum: 1, default: 250, description: The most matches that grep shows }
    maxLineBytes: { type: integer, minimum: 1, default: 2000, description: Longer lines are cut }
    maxBytes: { type: integer, minimum: 1024, default: 51200, description: The most text that grep gives }
