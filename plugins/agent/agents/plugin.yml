name: agents
version: 0.1.0
description: Starts and resumes agents, and keeps the messages that wait for them
optional: [agent/subagents, llm/models]
