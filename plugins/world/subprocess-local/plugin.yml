name: subprocess-local
version: 0.1.0
description: Starts programs on this machine, in a sandbox that follows the session's permissions
optional: [user/approval]
config:
  type: object
  additionalProperties: false
  properties:
    tier:
      description: The strongest sandbox tier to use; by default the strongest that works
      enum: [namespaces, landlock, seatbelt, none]
    withhold:
      description: Further variables to keep from programs; `*` stands for any text
      type: array
      items: { type: string }
