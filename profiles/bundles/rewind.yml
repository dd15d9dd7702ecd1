# The service behind `tenon session rewind`.
- include: files
- insert:
    - id: rewind
      plugin: rewind
      limits: { memoryMiB: 512, cpuMs: 30000 }
      grant:
        provide: [exec/rewind]
        call: [exec/fs, exec/fs-write, host/jobs, host/sessions]
        read: [agent/options, files/changed, turn/end]
        append: [agent/options, files/rewound]
