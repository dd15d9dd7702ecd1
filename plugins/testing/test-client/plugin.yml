name: test-client
version: 0.1.0
description: Answers questions, and brings MCP servers, as an editor would
