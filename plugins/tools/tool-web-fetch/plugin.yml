name: tool-web-fetch
version: 0.1.0
description: Lets the agent read web pages, from the hosts that you approve
optional: [user/approval]
config:
  type: object
  additionalProperties: false
  properties:
    allow:
      type: array
      items: { type: string }
      description: Hosts that need no approval, such as docs.rs, *.example.com or *
    timeoutMs: { type: integer, minimum: 1, description: For each request }
    maxCharacters: { type: integer, minimum: 1 }
