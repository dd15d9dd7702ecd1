# Moves files and commands to the machine that a provider of `exec/link` reaches.
- id: fs
  plugin: fs-remote
  grant:
    provide: [exec/fs, exec/fs-write]
    listen: [prompt/assemble]
    call: [exec/link, user/approval]
    read: [agent/options]
- id: subprocess-local
  disabled: true
- insert:
    - id: subprocess-remote
      plugin: subprocess-remote
      grant:
        provide: [exec/subprocess]
        call: [exec/fs, exec/link, user/approval]
        read: [agent/options]
