name: llm-anthropic
version: 0.1.0
description: Speaks Anthropic Messages
