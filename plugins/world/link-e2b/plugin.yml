name: link-e2b
version: 0.1.0
description: Reaches an E2B sandbox
config:
  type: object
  additionalProperties: false
  properties:
    template: { type: string, default: base, description: It needs bash and python3 }
    cwd: { type: string, default: /home/user/workspace, description: The absolute path of the workspace there }
    timeoutMs: { type: integer, minimum: 1000, default: 300000, description: How long the sandbox lives on if tenon is killed }
    allowInternet: { type: boolean, default: false, description: Gives the sandbox the network without --allow-network }
