name: plan-then-act
version: 0.1.0
description: An agent loop that has the model write a plan before it gets any tools
