name: tools
version: 0.1.0
description: Offers tools to the model, and runs each call through validation, policy and approval
defaults: [tools/execute]
optional: [agent/inbox, user/approval]
config:
  type: object
  additionalProperties: false
  properties:
    mode:
      description: Which tools the model is offered, unless the agent's `tools` option says otherwise
      enum: [native, code, both]
      default: native
    maxParallelToolCalls:
      description: How many calls of one step may run at once
      type: integer
      minimum: 1
      default: 10
    maxResultBytes:
      description: Text beyond this is cut from the middle of a result
      type: integer
      minimum: 1024
      default: 1048576
