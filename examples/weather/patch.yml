# api.weather.example stands for your provider. Store its key with `tenon auth set WEATHER_KEY`.
- insert:
    - id: weather
      plugin: ./weather.wasm
      config:
        url: ${WEATHER_URL:-https://api.weather.example}
      grant:
        http: ["${WEATHER_URL:-https://api.weather.example}"]
        secrets:
          - name: WEATHER_KEY
            origin: ${WEATHER_URL:-https://api.weather.example}
            header: authorization
