name: agent-loop
version: 0.1.0
description: Runs the agent's turns, asking the model and running the tools that it calls
