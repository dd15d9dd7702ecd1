name: mcp
version: 0.1.0
description: Gives the agent the tools and resources of your MCP servers
optional: [user/approval]
powers:
  mcp/servers: can run any program, and reach any server, as an MCP server
config:
  type: object
  additionalProperties: false
  properties:
    firstWaitMs: { type: integer, minimum: 0, description: How long the model's first request waits for a server that has never run }
