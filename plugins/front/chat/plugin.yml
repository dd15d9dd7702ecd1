name: chat
version: 0.1.0
description: Chats in the terminal
optional: [agent/usage, exec/fs, exec/fs-write, exec/rewind, exec/shell, llm/models, llm/setup]
