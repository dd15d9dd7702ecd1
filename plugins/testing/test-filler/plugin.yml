name: test-filler
version: 0.1.0
description: Registers as many tools as its config says
