name: session-command
version: 0.1.0
description: Lists, shows, searches, copies, checks, replays and deletes stored sessions
