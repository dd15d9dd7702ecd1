name: tool-web-search
version: 0.1.0
description: Lets the agent search the web, through DeepSeek, Exa, SearXNG or another plugin's service
powers:
  search/provider: can read and answer the agent's web searches
config:
  type: object
  additionalProperties: false
  required: [deepseekURL, exaURL]
  properties:
    deepseekURL: { type: string }
    exaURL: { type: string }
