name: test-web
version: 0.1.0
description: Adds a panel, a tool with its card, and a route to the Web UI
asks: { provide: [web/card, web/panel] }
config:
  type: object
  properties:
    greeting: { type: string, default: Hello, description: What the route says }
    loud: { type: boolean }
