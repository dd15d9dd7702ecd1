# Commands, their sandbox, and approval for what goes beyond it.
- insert:
    - id: approval
      plugin: approval
      grant:
        provide: [user/approval]
        call: [user/approver]
        append: [approval/*]
        read: [agent/options]
    - id: permissions
      plugin: permissions
      # Without it, a default of read-only would be passed over.
      required: true
      grant:
        listen: [agent/setup, tools/guard]
        call: [agent/agents, user/questions]
        read: [agent/options]
        settings: [permission]
        env: [TENON_PERMISSION_MODE]
    - id: subprocess-local
      plugin: subprocess-local
      grant:
        provide: [exec/subprocess]
        call: [exec/fs, user/approval]
        read: [agent/options]
        settings: [providers]
        # To find the hooks and settings of repositories.
        dirs: [{ read: / }]
        programs: ["*"]
        may: [unconfined-programs]
    - id: shell
      plugin: shell
      grant:
        provide: [exec/shell]
        call: [exec/subprocess]
    - id: tool-bash
      plugin: tool-bash
      grant:
        call: [exec/background, exec/shell]
    - id: jobs
      plugin: jobs
      grant:
        provide: [exec/background]
        call: [agent/inbox]
        read: [user/message]
        may: [vouch-read-only]
    - id: tool-terminal
      plugin: tool-terminal
      disabled: true
      grant:
        call: [exec/background, exec/subprocess]
        read: [agent/options]
        may: [vouch-read-only]
    # It takes the name `bash`, so enable it only in the place of tool-bash.
    - id: tool-bash-persistent
      plugin: tool-bash-persistent
      disabled: true
      grant:
        call: [exec/subprocess]
        read: [agent/options]
        names: [bash]
