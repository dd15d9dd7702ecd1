name: telemetry
version: 0.1.0
description: Sends a trace of each turn to an OpenTelemetry collector
events: [step/end, turn/end]
config:
  type: object
  additionalProperties: false
  required: [endpoint]
  properties:
    endpoint:
      description: The base URL of a collector that takes OTLP as JSON over HTTP
      type: string
    serviceName:
      type: string
      default: tenon
    content:
      description: Also sends prompts, replies, tool arguments, results and error messages
      type: boolean
      default: false
    secret:
      description: The name of a secret to send as a bearer token; the grant must bind it to the endpoint
      type: string
