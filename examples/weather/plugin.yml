name: weather
version: 0.1.0
description: Looks up the weather through an HTTP API
asks:
  http: [api.weather.example]
  secrets: [{ name: WEATHER_KEY, origin: "https://api.weather.example", header: authorization }]
config:
  type: object
  additionalProperties: false
  properties:
    url: { type: string, default: "https://api.weather.example" }
    units: { enum: [metric, imperial], default: metric }
