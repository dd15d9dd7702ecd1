name: instructions
version: 0.1.0
description: Gives the agent your AGENTS.md and CLAUDE.md files, and your skills
config:
  type: object
  additionalProperties: false
  properties:
    fileNames:
      type: array
      items: { type: string, minLength: 1 }
      description: The instruction files to look for in each directory. An empty list turns them off
    maxBytes: { type: integer, minimum: 1024, description: The most that instruction files add at once }
    skills: { type: boolean }
    skillDirs: { type: array, items: { type: string, pattern: "^(/|~/)" }, description: More folders of skills on this machine }
