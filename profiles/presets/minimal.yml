description: Two tools, a shell that keeps its state and a file editor, and a short prompt
restrict:
  tools/tool: { allow: [] }
  prompt/section: { allow: ["harness:identity", "deployment:persona", "harness:workspace"] }
rows:
  - id: minimal-bash
    plugin: tool-bash-persistent
    grant:
      call: [exec/subprocess]
      read: [agent/options]
      names: [bash]
  - id: minimal-editor
    plugin: tool-fs
    config: { strReplaceEditor: true }
    grant:
      call: [exec/fs, exec/fs-write]
      append: [files/seen, files/changed]
      read: [files/seen]
