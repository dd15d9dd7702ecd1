name: llm-chat
version: 0.1.0
description: Speaks OpenAI Chat Completions, to DeepSeek and other compatible servers
