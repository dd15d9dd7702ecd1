name: tool-fs
version: 0.1.0
description: The tools read, write and edit
config:
  type: object
  additionalProperties: false
  properties:
    maxLines: { type: integer, minimum: 1, default: 2000, description: The most lines that one read gives }
    maxLineChars: { type: integer, minimum: 1, default: 2000, description: Longer lines are cut }
    maxBytes: { type: integer, minimum: 1024, default: 51200, description: The most text that one read gives }
    strReplaceEditor: { type: boolean, default: false, description: Offers str_replace_editor in place of the three }
