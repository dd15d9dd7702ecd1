# Instruction files and skills, planning, the web, and MCP servers.
- insert:
    - id: instructions
      plugin: instructions
      grant:
        listen: [agent/pre-step, agent/setup]
        call: [agent/agents, exec/fs]
        read: [files/seen, user/message]
        # Skills are often links into a repository of dotfiles, which may be anywhere.
        dirs: [{ read: / }, { read: "${TENON_HOME}/AGENTS.md" }, { read: "${TENON_HOME}/skills" }]
        may: [vouch-read-only]
    - id: tool-todo
      plugin: tool-todo
      grant:
        append: [todo/write]
        may: [vouch-read-only]
    - id: tool-ask
      plugin: tool-ask
      grant:
        call: [user/questions]
        may: [vouch-read-only]
    - id: goals
      plugin: goals
      grant:
        listen: [agent/turn-stopping, session/event]
        call: [agent/inbox]
        append: [goal/change]
        read: [goal/change, turn/end, turn/start, user/message]
    - id: tool-web-fetch
      plugin: tool-web-fetch
      grant:
        call: [user/approval]
        read: [agent/options]
        http: ["*"]
        may: [vouch-read-only]
    - id: tool-web-search
      plugin: tool-web-search
      config:
        deepseekURL: &deepseek ${DEEPSEEK_SEARCH_BASE_URL:-https://api.deepseek.com/anthropic/v1}
        exaURL: &exa ${EXA_BASE_URL:-https://api.exa.ai}
      grant:
        provide: [search/provider]
        call: [search/provider]
        append: [web/deepseek-search-llm-request]
        settings: [webSearch]
        http: [*deepseek, *exa, { setting: webSearch.searxng }]
        secrets:
          - { name: DEEPSEEK_API_KEY, origin: *deepseek, header: x-api-key }
          - { name: EXA_API_KEY, origin: *exa, header: x-api-key }
        may: [vouch-read-only]
    - id: mcp
      plugin: mcp
      when: ["${TENON_HOME}/mcp.json", .mcp.json]
      # It confines each server as that server's entry says, so its own reach is as wide as the widest of those.
      grant:
        provide: [mcp/servers]
        listen: [agent/setup]
        call: [user/approval, user/questions]
        read: [agent/options]
        dirs: [{ write: / }, { read: "${TENON_HOME}/mcp.json" }]
        http: ["*"]
        programs: ["*"]
        env: ["*"]
        may: [private-addresses, unconfined-programs, vouch-read-only]
