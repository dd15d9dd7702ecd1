name: subprocess-remote
version: 0.1.0
description: Runs programs on a remote machine
optional: [user/approval]
