# `tenon session`. An agent runs here only in a replay, where this row answers for the model and for every tool.
- insert:
    - id: session-command
      plugin: session-command
      required: true
      order: -2147483648
      config: { frontEndTools: [ask_user_question] }
      grant:
        provide: [host/app, llm/adapter, llm/route]
        call: [agent/agents, agent/inbox, exec/rewind, host/jobs, host/sessions, host/stdio]
        listen:
          - agent/pre-step
          - agent/request
          - agent/turn-stopping
          - llm/stream
          - tools/execute
          - tools/post-execute
          - tools/pre-execute
        read: ["*"]
        restrict: [tools/tool]
        dirs: [{ read: / }]
