description: The model calls its tools from TypeScript programs
rows:
  - id: code-defaults
    plugin: agent-defaults
    config: { tools: code }
    grant:
      listen: [agent/setup]
      call: [agent/agents]
      read: [agent/options]
