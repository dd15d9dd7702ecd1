name: llm-responses
version: 0.1.0
description: Speaks OpenAI Responses
