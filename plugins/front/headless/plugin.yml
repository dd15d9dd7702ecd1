name: headless
version: 0.1.0
description: Runs one task and prints the answer
optional: [agent/subagents, agent/usage, llm/setup]
