import { deny, policy } from "./.tenon-kit/sdk-script/js/policy.js";

export const preExecute = policy((tool, input) => {
  // `ask` would leave it to the user.
  if (tool === "bash" && input.command.includes("git push")) return deny("pushing is left to people");
});
