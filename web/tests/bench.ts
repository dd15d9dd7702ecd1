// Times the page on a session of 5,000 messages, for `make bench`. The argument is the tenon to run.

import type { Page } from "playwright-core";
import { Tenon, launchBrowser, say, sees } from "./harness.ts";
import { ANSWER, importLongSession } from "./long-session.ts";

const TURNS = 2500;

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
  importLongSession(tenon, TURNS);
  const page = await tenon.open(browser);
  await page.locator(".session").waitFor();
  const address = new URL("/#/chat/long", tenon.address).href;
  await page.goto("about:blank");
  await page.goto(address, { waitUntil: "commit" });
  const shown = () => document.querySelector(".turn-end") && performance.now();
  const open = (await (await page.waitForFunction(shown)).jsonValue()) as number;
  await sees(page, `Answer ${TURNS}`);

  await page.goto(`${address}/2`);
  await page.locator(".found").waitFor();
  const scrolling = await framesASecond(page, 120);

  await say(page, "More");
  const reply = await tenon.model.next();
  const words = ANSWER.split(/(?<= )/);
  let sent = 0;
  const writing = setInterval(() => reply.text(words[sent++ % words.length]!), 10);
  const streaming = await framesASecond(page, 0).finally(() => clearInterval(writing));
  await page.locator(".live .code").first().waitFor();
  console.log(JSON.stringify({ open, scrolling, streaming }));
} finally {
  await Promise.all([browser.close(), tenon.dispose()]);
}
