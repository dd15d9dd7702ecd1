# The `lsp` tool. A server is started when a file of its language is first asked about.
- insert:
    - id: tool-lsp
      plugin: tool-lsp
      grant:
        call: [exec/fs, exec/subprocess]
        read: [agent/options]
      config:
        servers:
          clangd:
            command: clangd
            extensionToLanguage: { .c: c, .h: c, .cc: cpp, .cpp: cpp, .hpp: cpp }
          gopls:
            command: gopls
            extensionToLanguage: { .go: go }
          pyright:
            command: pyright-langserver
            args: [--stdio]
            extensionToLanguage: { .py: python, .pyi: python }
          rust-analyzer:
            command: rust-analyzer
            extensionToLanguage: { .rs: rust }
          typescript:
            command: typescript-language-server
            args: [--stdio]
            extensionToLanguage: { .ts: typescript, .tsx: typescriptreact, .js: javascript, .jsx: javascriptreact }
