# Agents that work for another.
- insert:
    - id: subagents
      plugin: subagents
      grant:
        provide: [agent/subagent-setup, agent/subagents]
        call: [agent/agents, agent/inbox, agent/subagent-setup, agent/usage, host/jobs, host/sessions]
        append: [subagent/*]
        read: [agent/options, assistant/message, request/context, request/sent, step/start, subagent/*, turn/*, user/message]
        restrict: [tools/tool]
        may: [vouch-read-only]
