# Works in an E2B sandbox.
- include: remote
- insert:
    - id: e2b
      plugin: link-e2b
      required: true
      grant:
        provide: [exec/link]
        read: [agent/options]
        env: [E2B_API_URL, E2B_SANDBOX_URL]
        http: [&api "${E2B_API_URL:-https://api.e2b.app}", "${E2B_SANDBOX_URL:-https://sandbox.e2b.app}"]
        secrets: [{ name: E2B_API_KEY, origin: *api, header: x-api-key }]
