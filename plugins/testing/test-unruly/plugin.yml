name: test-unruly
version: 0.1.0
description: A tool that misbehaves on request
