name: test-loop
version: 0.1.0
description: A loop that drafts an answer and then revises it, with no tools
