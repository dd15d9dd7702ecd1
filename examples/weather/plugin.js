import { config, fetch, tool } from "./.tenon-kit/sdk-script/js/tenon.js";

tool("weather", {
  description: "The weather in a city now.",
  parameters: { type: "object", properties: { city: { type: "string" } }, required: ["city"] },
  parallel: true,
  timeoutMs: 30_000,
  run({ city }) {
    const { url = "https://api.weather.example", units = "metric" } = config();
    // The host adds the key, and only on the way to the origin that the grant names.
    const secrets = { authorization: ["Bearer ", "WEATHER_KEY"] };
    const response = fetch(`${url}/current?city=${encodeURIComponent(city)}&units=${units}`, { secrets });
    if (response.status !== 200) throw new Error(`the weather service answered ${response.status}`);
    const { summary, temperature } = response.json();
    return `${city}: ${summary}, ${temperature} °${units === "metric" ? "C" : "F"}`;
  },
});
