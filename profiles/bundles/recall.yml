# The model's tools for searching sessions. They are off until asked for, since their schemas lengthen every request.
- insert:
    - id: tool-sessions
      plugin: tool-sessions
      disabled: true
      grant:
        call: [host/sessions]
        read: ["*"]
        may: [vouch-read-only]
