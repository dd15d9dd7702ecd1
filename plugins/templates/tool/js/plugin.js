import { tool } from "./.tenon-kit/sdk-script/js/tenon.js";

tool("greet", {
  description: "Greet someone by name.",
  parameters: {
    type: "object",
    properties: { name: { type: "string", description: "Who to greet." } },
    required: ["name"],
  },
  run: ({ name }) => `Hello, ${name}!`,
});
