name: tool-ask
version: 0.1.0
description: Lets the agent ask you questions
