name: acp
version: 0.1.0
description: The Agent Client Protocol on standard streams, for editors
events:
  - agent/options
  - assistant/*
  - compaction/end
  - compaction/start
  - llm/retry
  - session/title
  - todo/write
  - tool/*
  - turn/end
  - turn/start
optional: [agent/usage, mcp/servers]
