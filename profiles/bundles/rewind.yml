# The service behind `tenon session rewind`.
- include: files
- insert:
    - id: rewind
      plugin: rewind
      grant:
        provide: [exec/rewind]
        call: [exec/fs, exec/fs-write, host/jobs, host/sessions]
        read: [agent/options, files/changed, turn/end]
        append: [agent/options, files/rewound]
