# The model router with its ready routes, and an adapter for each protocol. A key goes only to the address that is
# named beside it, here or in settings.yaml.
- insert:
    - id: models
      plugin: models
      config:
        routes:
          deepseek:
            api: openai-completions
            baseURL: &deepseek ${DEEPSEEK_BASE_URL:-https://api.deepseek.com}
            apiKeyEnv: DEEPSEEK_API_KEY
          anthropic:
            api: anthropic-messages
            baseURL: &anthropic ${ANTHROPIC_BASE_URL:-https://api.anthropic.com}
            apiKeyEnv: ANTHROPIC_API_KEY
          openai:
            api: openai-responses
            baseURL: &openai ${OPENAI_BASE_URL:-https://api.openai.com/v1}
            apiKeyEnv: OPENAI_API_KEY
          openrouter:
            api: openai-completions
            baseURL: &openrouter https://openrouter.ai/api/v1
            apiKeyEnv: OPENROUTER_API_KEY
          gemini:
            api: openai-completions
            baseURL: &gemini https://generativelanguage.googleapis.com/v1beta/openai
            apiKeyEnv: GEMINI_API_KEY
          xai:
            api: openai-completions
            baseURL: &xai https://api.x.ai/v1
            apiKeyEnv: XAI_API_KEY
          groq:
            api: openai-completions
            baseURL: &groq https://api.groq.com/openai/v1
            apiKeyEnv: GROQ_API_KEY
          mistral:
            api: openai-completions
            baseURL: &mistral https://api.mistral.ai/v1
            apiKeyEnv: MISTRAL_API_KEY
          ollama:
            api: openai-completions
            baseURL: &ollama http://127.0.0.1:11434/v1
          llama-cpp:
            api: openai-completions
            baseURL: &llama-cpp http://127.0.0.1:8080/v1
      grant:
        provide: [llm/models, llm/stream]
        call: [llm/adapter, llm/stream]
        settings: [model, providers, reasoningEffort]
    - id: llm-chat
      plugin: llm-chat
      grant:
        provide: [llm/adapter]
        http:
          - &own-hosts { setting: providers.*.baseURL }
          - *deepseek
          - *openai
          - *openrouter
          - *gemini
          - *xai
          - *groq
          - *mistral
          - *ollama
          - *llama-cpp
        secrets:
          - &own-keys { setting: providers.*.apiKeyEnv, originKey: baseURL, header: [authorization, api-key, x-api-key] }
          - { name: DEEPSEEK_API_KEY, origin: *deepseek, header: authorization }
          - &openai-key { name: OPENAI_API_KEY, origin: *openai, header: authorization }
          - { name: OPENROUTER_API_KEY, origin: *openrouter, header: authorization }
          - { name: GEMINI_API_KEY, origin: *gemini, header: authorization }
          - { name: XAI_API_KEY, origin: *xai, header: authorization }
          - { name: GROQ_API_KEY, origin: *groq, header: authorization }
          - { name: MISTRAL_API_KEY, origin: *mistral, header: authorization }
    - id: llm-anthropic
      plugin: llm-anthropic
      grant:
        provide: [llm/adapter]
        http: [*own-hosts, *anthropic]
        secrets: [*own-keys, { name: ANTHROPIC_API_KEY, origin: *anthropic, header: [x-api-key, authorization] }]
    - id: llm-responses
      plugin: llm-responses
      grant:
        provide: [llm/adapter]
        http: [*own-hosts, *openai]
        secrets: [*own-keys, *openai-key]
    - id: llm-retry
      plugin: llm-retry
      grant:
        listen: [agent/request-error]
        call: [llm/models]
        append: [llm/retry, llm/retry-started]
    - id: llm-replay
      plugin: llm-replay
      disabled: true
      # Or a mistake in the script would send the task to a real provider.
      required: true
      grant:
        provide: [llm/adapter, llm/route]
