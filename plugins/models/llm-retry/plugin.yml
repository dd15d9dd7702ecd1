name: llm-retry
version: 0.1.0
description: Repeats a model request that failed for a passing reason
