name: goals
version: 0.1.0
description: Keeps the agent working, turn after turn, until a goal is reached
events: [turn/end]
