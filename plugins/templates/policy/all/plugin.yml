name: my-plugin
version: 0.1.0
description: Keeps the agent from pushing
required: true
