# `tenon web`. Only the first row ever sees the token.
- insert:
    - id: web
      plugin: web
      required: true
      grant:
        provide: [host/app]
        call: [host/server, host/stdio, web/api, web/assets, web/route]
    - id: web-api
      plugin: web-api
      required: true
      grant:
        provide: [web/api]
        call:
          - agent/agents
          - agent/inbox
          - agent/subagents
          - agent/usage
          - exec/background
          - exec/fs
          - exec/rewind
          - host/credentials
          - host/jobs
          - host/plugins
          - host/sessions
          - llm/models
        listen: [session/event, session/status, user/approver, user/questions]
        read: ["*"]
        append: [session/title, web-api/*]
        settings: &settings [model, permission, providers, reasoningEffort]
        editSettings: *settings
        env: [TENON_PERMISSION_MODE]
    - id: web-assets
      plugin: web-assets
      grant:
        provide: [web/assets]
