# What every profile that runs an agent starts from.

# Any plugin may offer tools, commands and prompt text. Installing one says so.
- baseline:
    provide: [tools/tool, user/command, prompt/section, prompt/fact]

- include: agent
- include: tools
- include: models
- include: files
- include: shell
- include: context
- include: recall
- include: abilities
- include: subagents
- include: code
