name: agent-defaults
version: 0.1.0
description: Gives agents the options in its config, where they have none of their own
config:
  type: object
  description: Options of an agent, such as `tools`, `model` or `maxSteps`
