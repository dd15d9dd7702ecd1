// Times the page on a session of 5,000 messages, for `make bench`. The argument is the tenon to run.

import type { Page } from "playwright-core";
import { Tenon, launchBrowser, say, sees } from "./harness";

const TURNS = 2500;
const ANSWER =
  "This is **what changed**, with `code` in it.\n\n- One\n- Two\n\n```js\nconst total = items.length;\n```\n\n";

function longSession(cwd: string): string {
  const message = (role: string, text: string, source: object) => ({
    id: text,
    role,
    content: [{ type: "text", text }],
    source,
  });
  const events = Array.from({ length: TURNS }, (_, index) => {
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
  return lines.map((line) => `${JSON.stringify(line)}\n`).join("");
}

/** Over 240 frames, in each of which the transcript moves by `step` pixels. */
function framesASecond(page: Page, step: number): Promise<number> {
  return page.locator(".messages .scroller").evaluate(async (scroller, step) => {
    const started = performance.now();
    for (let frame = 0; frame < 240; frame++) {
      if (step) scroller.scrollTop += step;
      await new Promise(requestAnimationFrame);
    }
    return 240_000 / (performance.now() - started);
  }, step);
}

const [tenon, browser] = [new Tenon(undefined, process.argv[2]), await launchBrowser()];
try {
  await tenon.start();
  tenon.write("long.jsonl", longSession(`${tenon.root}/project`));
  tenon.run("session", "import", "long.jsonl");
  const page = await tenon.open(browser);
  await page.locator(".session").waitFor();
  const address = new URL("/#/chat/long", tenon.address).href;
  await page.goto("about:blank");
  await page.goto(address, { waitUntil: "commit" });
  const shown = `document.querySelector(".turn-end") && performance.now()`;
  const open = (await (await page.waitForFunction(shown)).jsonValue()) as number;
  await sees(page, `Answer ${TURNS}`);

  await page.goto(`${address}/2`);
  await page.locator(".found").waitFor();
  const scrolling = await framesASecond(page, 120);

  await say(page, "More");
  const reply = await tenon.model.next();
  await page.getByRole("button", { name: "Go to the end" }).click();
  const words = ANSWER.split(/(?<= )/);
  let sent = 0;
  const writing = setInterval(() => reply.text(words[sent++ % words.length]!), 10);
  const streaming = await framesASecond(page, 0).finally(() => clearInterval(writing));
  await page.locator(".live .code").first().waitFor();
  console.log(JSON.stringify({ open, scrolling, streaming }));
} finally {
  await Promise.all([browser.close(), tenon.dispose()]);
}
