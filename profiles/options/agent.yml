# The choices for the agents that a front end starts.
- { name: model, short: m, value: ROUTE/MODEL, help: The model that answers }
- { name: reasoning-effort, value: LEVEL, choices: ["off", minimal, low, medium, high, xhigh, max], help: How hard the model thinks }
- { name: preset, value: NAME, help: The preset of a new session }
- name: tools
  value: MODE
  choices: [native, code, both]
  env: TENON_TOOLS_MODE
  help: How the model calls tools
- name: permission
  value: LEVEL
  choices: [read-only, workspace-write, danger-full-access]
  env: TENON_PERMISSION_MODE
  help: What commands and file tools may do; workspace-write by default
- { name: plan, type: flag, help: "Start in plan mode, which changes nothing until you approve a plan" }
- { name: allow-network, type: flag, help: Let commands use the network }
- { name: add-dir, key: addDirs, type: directory, many: true, value: DIR, help: Let the agent write here too }
- { name: max-steps, type: integer, min: 1, max: 4294967295, value: N, help: "Stop a turn after this many steps; 1,000 by default" }
- { name: max-tokens, type: integer, min: 1, value: N, help: Stop a turn after this many tokens }
- { name: timeout, key: timeoutMs, type: duration, value: DURATION, help: "Stop a turn after this long, such as 90s or 1h30m" }
