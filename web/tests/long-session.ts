// A session of many turns, written as an export and imported.

import type { Tenon } from "./harness.ts";

export const ANSWER =
  "This is **what changed**, with `code` in it.\n\n- One\n- Two\n\n```js\nconst total = items.length;\n```\n\n";

/** Its id is `long`, and each turn has six events. */
export function importLongSession(tenon: Tenon, turns: number): void {
  const cwd = `${tenon.root}/project`;
  const message = (role: string, text: string, source: object) => ({
    id: text,
    role,
    content: [{ type: "text", text }],
    source,
  });
  const events = Array.from({ length: turns }, (_, index) => {
    const [turn, step] = [index + 1, 1];
    const reply = message("assistant", `${ANSWER}Answer ${turn}`, {
      kind: "model",
      provider: "deepseek",
      model: "deepseek-v4-flash",
    });
    return [
      { type: "turn/start", data: { turn } },
      { type: "step/start", data: { turn, step } },
      { type: "user/message", data: message("user", `Question ${turn}`, { kind: "user" }), surfaceOp: "append" },
      { type: "assistant/message", data: { turn, step, message: reply }, surfaceOp: "append" },
      { type: "step/end", data: { turn, step } },
      { type: "turn/end", data: { turn, reason: { kind: "completed" } } },
    ];
  });
  const header = { type: "session", version: 1, id: "long", createdAt: Date.now(), cwd, delegationDepth: 0 };
  const lines = [header, ...events.flat().map((event, seq) => ({ ...event, seq, time: Date.now() }))];
  tenon.write("long.jsonl", lines.map((line) => `${JSON.stringify(line)}\n`).join(""));
  tenon.run("session", "import", "long.jsonl");
}
