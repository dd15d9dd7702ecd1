name: sdk-server
version: 0.1.0
description: The JSON-RPC SDK protocol on standard streams, with approvals and tools that the client supplies
events: ["*"]
optional: [agent/subagents]
config:
  type: object
  additionalProperties: false
  properties:
    providerAliases:
      description: The routes that other names for a provider stand for
      type: object
      additionalProperties: { type: string }
