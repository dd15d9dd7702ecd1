# The options of the front ends that run one session.
- { name: session, value: ID, help: "Continue this session, or create it" }
- { name: continue, short: c, type: flag, conflicts: [session], help: Continue the latest session in this directory }
- { name: json, type: flag, help: "Print events as they happen, one JSON object a line" }
