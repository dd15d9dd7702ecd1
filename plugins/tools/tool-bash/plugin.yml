name: tool-bash
version: 0.1.0
description: Lets the agent run shell commands
optional: [exec/background]
