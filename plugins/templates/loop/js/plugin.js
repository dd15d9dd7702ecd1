import claims from "tenon:agent/claims@0.1.0";
import preStep from "tenon:agent/pre-step@0.1.0";
import types from "tenon:host/types@0.1.0";
import system from "tenon:prompt/system@0.1.0";
import runtime from "tenon:tools/runtime@0.1.0";
import { askModel, chosenModel } from "./.tenon-kit/sdk-script/js/agent.js";

export const job = {
  // One step a call; true asks for another call. After an error the host ends the turn.
  step(session) {
    const append = (tag, val) => session.append([{ tag, val }], null);
    const endTurn = (kind) => {
      append("turn-end", JSON.stringify({ kind }));
      session.sync();
    };
    const first = !session.position().inTurn;
    const claimed = claims.claim(session, first);
    if (first && claimed.length === 0) return false;
    if (first) append("turn-start");
    const admission = preStep.intercept(new types.Next(), session, { tag: "enter", val: claimed });
    if (admission.tag === "reject") {
      endTurn("blocked");
      return false;
    }
    append("step-start");
    for (const message of admission.val) append("user-message", message);

    const config = chosenModel(session);
    const header = { config, system: system.render(session, config), tools: runtime.schemas(session) };
    const { calls, truncated } = askModel(session, header);
    const concluded = calls.length === 0 || runtime.runStep(session, calls);
    append("step-end");
    if (concluded) endTurn(truncated ? "max-tokens" : "completed");
    return true;
  },
};
