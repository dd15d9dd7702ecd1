name: tool-terminal
version: 0.1.0
description: Gives the agent terminals that stay open, for REPLs, debuggers and other interactive programs
optional: [exec/background]
