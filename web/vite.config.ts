import { defineConfig } from "vite";

const server = "http://127.0.0.1:3080";

export default defineConfig({
  // The content security policy allows no inline script and no data: address.
  build: {
    target: ["chrome123", "firefox128", "safari17.5"],
    assetsInlineLimit: 0,
    modulePreload: { polyfill: false },
  },
  // `npx vite` serves the sources beside a running `tenon web`.
  server: { proxy: { "/api": { target: server, changeOrigin: false } } },
});
