name: tool-sessions
version: 0.1.0
description: Tools to search and read this and earlier sessions in the same folder
