# This machine's files, and the tools that use them.
- insert:
    - id: fs
      plugin: fs-local
      # It holds the session's permissions, so its own reach is as wide as the widest of those.
      grant:
        provide: [exec/fs, exec/fs-write]
        call: [user/approval]
        read: [agent/options]
        dirs: [{ write: / }]
    - id: tool-fs
      plugin: tool-fs
      # An edit holds a large file several times over.
      limits: { memoryMiB: 512, cpuMs: 30000 }
      grant:
        call: [exec/fs, exec/fs-write]
        append: [files/seen, files/changed]
        read: [files/seen]
        may: [vouch-read-only]
    - id: tool-image
      plugin: tool-image
      grant:
        call: [exec/fs, llm/models]
        read: [request/header]
        may: [vouch-read-only]
    - id: tool-search
      plugin: tool-search
      grant:
        call: [exec/fs]
        may: [vouch-read-only]
