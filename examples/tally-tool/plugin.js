import counter from "example:tally/counter@0.1.0";
import context from "tenon:host/context@0.1.0";
import { tool } from "./.tenon-kit/sdk-script/js/tenon.js";

tool("count", {
  description: "Add to a named count, and get its total.",
  parameters: {
    type: "object",
    properties: { name: { type: "string" }, amount: { type: "integer", minimum: 0, maximum: 1_000_000, default: 1 } },
    required: ["name"],
  },
  run: ({ name, amount = 1 }) => `${name}: ${counter.add(context.currentSession(), name, amount)}`,
});

export const changed = {
  notify(session, change) {
    // Every row may log events under its own id.
    session.append([{ tag: "custom", val: { type: `${context.row()}/changed`, data: JSON.stringify(change) } }], null);
  },
};
