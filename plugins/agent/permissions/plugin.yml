name: permissions
version: 0.1.0
description: Tells the agent what it may do, and lets you change that with /permission and /plan
optional: [agent/agents]
