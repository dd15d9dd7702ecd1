# What keeps a long session within its window and its budget.
- insert:
    - id: usage
      plugin: usage
      grant:
        provide: [agent/usage]
        read: [assistant/message, compaction/end, request/*, session/title, subagent/usage, tool/result, turn/start, user/message]
    - id: budget
      plugin: budget
      required: true
      order: -200
      grant:
        listen: [agent/pre-step]
        call: [agent/claims, agent/usage, host/jobs]
        read: [agent/options, turn/end]
    - id: compaction
      plugin: compaction
      order: -100
      grant:
        listen: [agent/pre-step, agent/request-error]
        call: [agent/usage, host/jobs, llm/models]
        append: [compaction/*, request/sent, tool/result, user/message]
        read: [assistant/message, compaction/*, request/header, tool/result, user/message]
    - id: spill
      plugin: spill
      order: -100
      grant:
        listen: [tools/post-execute]
    - id: repeat-reminder
      plugin: repeat-reminder
      grant:
        listen: [tools/post-execute]
        read: [user/message]
    - id: title
      plugin: title
      grant:
        listen: [agent/request]
        call: [llm/models]
        append: [request/sent, session/title]
        read: [assistant/message, session/title, step/start, tool/result, user/message]
    - id: telemetry
      plugin: telemetry
      disabled: true
      config:
        endpoint: ${OTEL_EXPORTER_OTLP_ENDPOINT:-http://localhost:4318}
      grant:
        listen: [session/event]
        http: ["${OTEL_EXPORTER_OTLP_ENDPOINT:-http://localhost:4318}"]
        read: [assistant/message, request/context, request/sent, step/*, tool/call, tool/result, turn/*, user/message]
