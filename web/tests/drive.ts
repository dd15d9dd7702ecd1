// Does the benchmark's jobs in Chromium: an order on each line of stdin, and an answer on each line of stdout.

import { createInterface } from "node:readline";
import type { CDPSession, Page } from "playwright-core";
import { launchBrowser, say } from "./harness.ts";
import { PATIENCE_MS } from "./model.ts";

interface Order {
  act: "Open" | "Say" | "Resume" | "List" | "Search" | "Complete" | "Close";
  id: string;
  text: string;
  /** What the page shows last. */
  last: string;
}

/** It looks seldom and with little work, since that counts as the page's own. */
const shows = (page: Page, selector: string, text = "") =>
  page.waitForFunction(
    ([selector, text]) => [...document.querySelectorAll(selector)].some((it) => it.textContent.includes(text)),
    [selector, text] as const,
    { polling: 50 },
  );

async function perform(page: Page, { act, id, text, last }: Order): Promise<void> {
  if (act === "List") {
    await page.reload();
    await shows(page, ".session-list", last);
  } else if (act === "Search") {
    await page.getByRole("searchbox").fill(text);
    await shows(page, ".session-list .hit", last);
  } else if (act === "Complete") {
    await page.getByRole("textbox", { name: "Message" }).pressSequentially(`@${text}`);
    await shows(page, "[role=option]", last);
  } else {
    await page.evaluate((id) => (location.hash = `#/chat/${id}`), id);
    await shows(page, act === "Resume" ? ".turn-end" : ".messages");
    const ended = await page.evaluate(() =>
      [...document.querySelectorAll(".end-item")].at(-1)?.getAttribute("data-seq"),
    );
    await say(page, text);
    await shows(page, `.section:last-of-type > .end-item:last-child:not([data-seq="${ended}"])`);
    // The first call is unfolded, and all of its diff.
    for (const selector of [".tool .summary[aria-expanded=false]", ".diff .link"]) {
      await page.evaluate((selector) => document.querySelector<HTMLElement>(selector)?.click(), selector);
    }
  }
  await page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve))));
}

/** Sections have no content until they come near the screen. */
const allText = (page: Page) =>
  page.evaluate(async () => {
    for (const section of [...document.querySelectorAll(".section:empty")].slice(-20)) {
      section.scrollIntoView();
      while (section.isConnected && !section.hasChildNodes()) await new Promise(requestAnimationFrame);
    }
    return document.body.textContent;
  });

async function busyMs(tools: CDPSession): Promise<number> {
  const { metrics } = await tools.send("Performance.getMetrics");
  return 1000 * metrics.find(({ name }) => name === "TaskDuration")!.value;
}

const browser = await launchBrowser();
try {
  let open: { page: Page; tools: CDPSession } | undefined;
  for await (const line of createInterface(process.stdin)) {
    const order = JSON.parse(line) as Order;
    let answer: unknown = null;
    if (!open) {
      const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, locale: "en" });
      page.setDefaultTimeout(PATIENCE_MS);
      await page.goto(order.text);
      await shows(page, ".composer");
      open = { page, tools: await page.context().newCDPSession(page) };
      await open.tools.send("Performance.enable", { timeDomain: "threadTicks" });
    } else if (order.act === "Close") {
      answer = [await busyMs(open.tools), await allText(open.page)];
      await open.page.close();
      open = undefined;
    } else {
      await perform(open.page, order);
    }
    console.log(JSON.stringify(answer));
  }
} finally {
  await browser.close();
}
