name: tool-lsp
version: 0.1.0
description: The tool lsp, which asks language servers
config:
  type: object
  additionalProperties: false
  required: [servers]
  properties:
    servers:
      type: object
      additionalProperties:
        type: object
        additionalProperties: false
        required: [command, extensionToLanguage]
        properties:
          command: { type: string }
          args: { type: array, items: { type: string } }
          env: { type: object, additionalProperties: { type: string } }
          extensionToLanguage: { type: object, additionalProperties: { type: string } }
          initializationOptions: {}
          configuration: {}
