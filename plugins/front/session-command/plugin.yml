name: session-command
version: 0.1.0
description: Lists, shows, searches, copies, checks, replays and deletes stored sessions
config:
  type: object
  additionalProperties: false
  properties:
    frontEndTools:
      type: array
      items: { type: string }
      description: Tools that only some front ends offer, which a replay has only if the recording had them
