name: test-commands
version: 0.1.0
description: Answers requests for approval as its config lists, and runs a program on its own grant
