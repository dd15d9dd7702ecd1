name: web-api
version: 0.1.0
description: The HTTP API, its event streams, and approvals and questions for the Web UI
events: [session/title]
optional: [agent/subagents, agent/usage, exec/background, exec/fs, exec/rewind]
config:
  type: object
  additionalProperties: false
  properties:
    idleMs: { type: integer, minimum: 100, default: 1800000, description: Close a session that nobody has used or watched for this long }
