name: tool-todo
version: 0.1.0
description: Lets the agent keep a task list that you can follow
