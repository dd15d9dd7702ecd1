name: test-tools
version: 0.1.0
description: Registers what its config lists; its tools and policies do what each call's arguments say
