name: test-manager
version: 0.1.0
description: A tool that uses privileged interfaces
