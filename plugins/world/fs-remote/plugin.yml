name: fs-remote
version: 0.1.0
description: A remote machine's files, within the session's permissions
optional: [user/approval]
