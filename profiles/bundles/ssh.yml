# Works on another machine, over SSH. Give the row `ssh` a `host`.
- include: remote
- insert:
    - id: ssh
      plugin: link-ssh
      required: true
      grant:
        provide: [exec/link]
        programs: [ssh]
        may: [unconfined-programs]
