name: test-interceptor
version: 0.1.0
description: Leaves a mark in every waterfall
config:
  type: object
  required: [tag]
  properties:
    tag: { type: string }
required: true
