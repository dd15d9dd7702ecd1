// Policy for tool calls. The world must import and export `tenon:tools/pre-execute`.

import preExecute from "tenon:tools/pre-execute@0.1.0";
import { argumentsOf } from "./tenon.js";

/** @typedef {{tag: "allow" | "deny" | "ask", val?: string}} Decision */

/** @type {(reason: string) => Decision} */
export const deny = (reason) => ({ tag: "deny", val: reason });

/** @type {(reason: string) => Decision} */
export const ask = (reason) => ({ tag: "ask", val: reason });

/**
 * Makes the `preExecute` export from a function of a tool's name and arguments. It returns `deny(reason)`,
 * `ask(reason)` or nothing. The stricter of its decision and the other policies' holds.
 * @param {(tool: string, input: any) => Decision | undefined} decide
 */
export function policy(decide) {
  /** @type {(next: unknown, session: unknown, tool: any, call: any, decision: Decision) => Decision} */
  const intercept = (next, session, tool, call, decision) => {
    const others = preExecute.intercept(next, session, tool, call, decision);
    return others.tag === "deny" ? others : (decide(tool.name(), argumentsOf(call)) ?? others);
  };
  return { intercept };
}
