name: link-ssh
version: 0.1.0
description: Reaches a machine over SSH
config:
  type: object
  additionalProperties: false
  required: [host]
  properties:
    host: { type: string, minLength: 1, description: "What you would give ssh: a name, user@name or ssh://user@name:port" }
    cwd: { type: string, description: The workspace there; by default the same path as here }
    args: { type: array, items: { type: string }, description: More arguments for ssh }
    isolated: { type: boolean, default: false, description: "The account is itself a sandbox, so commands need no approval" }
