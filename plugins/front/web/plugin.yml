name: web
version: 0.1.0
description: The web server, with its token and its checks on each request
optional: [web/assets]
config:
  type: object
  additionalProperties: false
  properties:
    maxBodyMiB: { type: integer, minimum: 1, maximum: 512, default: 128, description: The largest request body }
    maxConnections: { type: integer, minimum: 1, maximum: 100000, default: 4096, description: Open connections; applies from the next start }
    stallMs: { type: integer, minimum: 100, default: 30000, description: How long a client may stall; applies from the next start }
