name: fs-local
version: 0.1.0
description: This machine's files, within the session's permissions
optional: [user/approval]
