name: usage
version: 0.1.0
description: Counts tokens, cache hits and cost, and measures how full the context is
