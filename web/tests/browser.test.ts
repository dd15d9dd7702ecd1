// The Web UI in Chromium, against the real server. Only the model is played.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test as nodeTest, type TestContext } from "node:test";
import type { Browser, BrowserContextOptions } from "playwright-core";
import {
  Tenon,
  drop,
  executablePath,
  launchBrowser,
  plugin,
  press,
  reads,
  say,
  sees,
  soon,
  transcript,
  turnsEnded,
} from "./harness.ts";
import { importLongSession } from "./long-session.ts";

const PNG = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
  "base64",
);
const OUTSIDE = {
  command: "echo yes > ../outside",
  description: "Write",
  sandbox_permissions: "danger-full-access",
  justification: "It goes outside",
};

const skip = !executablePath && !process.env.CI && "chromium is missing";
const test = (name: string, body: (context: TestContext) => Promise<void>) => void nodeTest(name, { skip }, body);

let browser: Browser;
if (!skip) {
  browser = await launchBrowser();
  after(() => browser.close());
}

async function begin(context: TestContext, tenon = new Tenon(), options?: BrowserContextOptions) {
  context.after(async () => {
    await Promise.all(browser.contexts().map((open) => open.close()));
    await tenon.dispose();
    assert.deepEqual(tenon.faults, []);
  });
  await tenon.start();
  return { tenon, model: tenon.model, page: await tenon.open(browser, options) };
}

test("from the first run to a new loop in the middle of a turn", async (context) => {
  const { tenon, model, page } = await begin(context, new Tenon({}));

  await page.getByLabel("API key").fill("wrong");
  await press(page, "Continue");
  await page.getByRole("alert").waitFor();
  await page.getByLabel("API key").fill("sk-right");
  await press(page, "Continue");
  await press(page, "Save");
  await page.getByRole("dialog").waitFor({ state: "detached" });
  assert.ok(!page.url().includes("token"));

  // An approval, which outlasts a reload.
  await say(page, "Write outside");
  let reply = await model.next();
  assert.equal(reply.key, "sk-right");
  reply.call("bash", OUTSIDE).end();
  await page.getByText("bash needs your approval").waitFor();
  await page.reload();
  await press(page, "Allow once");
  reply = await model.next();
  assert.equal(tenon.read("../outside"), "yes\n");

  // A reload in mid-stream, with a steer and a queued message that is taken back.
  reply.text("one ").text("two ");
  await sees(page, "one two");
  await say(page, "Use French", "Control+Enter");
  await page.locator(".queued", { hasText: "Use French" }).waitFor();
  await say(page, "Forget this");
  await page.locator(".queued", { hasText: "Forget this" }).waitFor();
  const reloaded = page.reload();
  reply.text("three ");
  await reloaded;
  await sees(page, "one two three");
  await page.locator(".queued", { hasText: "Forget this" }).getByRole("button", { name: "Remove" }).click();
  await page.locator(".queued", { hasText: "Forget this" }).waitFor({ state: "detached" });
  reply.text("four").end();
  reply = await model.next();
  assert.ok(reply.asked.includes("Use French") && !reply.asked.includes("Forget this"));
  reply.text("cinq").end();
  await turnsEnded(page, 1);
  const firstTurn = ["Write outside", "one two three four", "Use French", "cinq"];
  await reads(page, firstTurn);

  // A stop keeps what was said, also after a reload, and gives the queue back.
  await say(page, "Tell a saga");
  (await model.next()).text("Once upon");
  await sees(page, "Once upon");
  await say(page, "And a poem");
  await page.locator(".queued").waitFor();
  await press(page, "Stop");
  await sees(page, "Stopped");
  await page.waitForFunction(() => document.querySelector("textarea")?.value === "And a poem");
  await page.reload();
  await turnsEnded(page, 2);
  await reads(page, [...firstTurn, "Tell a saga", "Once upon"]);
  assert.equal(await page.getByRole("textbox", { name: "Message" }).inputValue(), "And a poem");

  // A fork of the first turn, and a search that leads back.
  const original = page.url();
  await page.getByRole("button", { name: "Fork from here" }).first().click();
  await page.getByRole("link", { name: "Forked from" }).waitFor();
  await reads(page, firstTurn);
  await page.keyboard.press("Control+k");
  await page.getByRole("searchbox", { name: "Search sessions" }).fill("saga");
  await page.locator(".hit").click();
  assert.equal(await page.locator(".found").textContent(), "Tell a saga");
  assert.ok(page.url().startsWith(original));

  // The step that streams finishes on the old loop, and the new one takes the next.
  await say(page, "Draft a letter");
  reply = (await model.next()).text("Dear ");
  await sees(page, "Dear");
  await drop(page, "loop.wasm", readFileSync(plugin("test-loop")));
  await soon(async () => assert.equal(await page.getByLabel("Where").inputValue(), "agent-loop"));
  await press(page, "Swap");
  await sees(page, "The plugin in agent-loop was swapped");
  reply.text("reader").call("glob", { pattern: "*" }).end();
  reply = await model.next();
  assert.ok(reply.asked.includes("Revise your draft."));
  reply.text("Revised").end();
  await turnsEnded(page, 3);
  assert.deepEqual((await transcript(page)).slice(-3), ["Draft a letter", "Dear reader", "Revised"]);

  await page.getByRole("link", { name: "Trajectory" }).click();
  const row = async (at: number) => (await page.getByRole("option").nth(at).boundingBox())!;
  const [upper, lower] = [await row(0), await row(1)];
  assert.equal(lower.y, upper.y + upper.height);
  await page.getByRole("searchbox", { name: "Filter events" }).fill("request/sent");
  await page.getByRole("option").last().click();
  await page.locator(".model-view").getByText("Draft, then revise.").waitFor();
  await page.getByRole("link", { name: "Plugins" }).click();
  await page.locator(".plugin > .summary", { hasText: "agent-loop" }).click();
  await press(page, "Roll back");
  await page.getByText("agent-loop was rolled back").waitFor();
});

test("a server that does not give a model's window has the user asked for it", async (context) => {
  const { tenon, model, page } = await begin(context, new Tenon({}));
  await page.getByRole("option", { name: "DeepSeek" }).first().waitFor({ state: "attached" });
  await page.getByLabel("Provider").first().selectOption({ label: "Another server" });
  await page.getByLabel("Name").fill("mine");
  await page.getByLabel("Base URL").fill(model.url);
  await press(page, "Continue");
  await page.getByLabel("Its context window").fill("16000");
  await press(page, "Save");
  await page.getByRole("dialog").waitFor({ state: "detached" });
  assert.match(tenon.read("../home/.tenon/settings.yaml"), /contextWindow: 16000/);
});

test("an open page outlasts a swap of the API, and recovers from kill -9", async (context) => {
  const { tenon, model, page } = await begin(context);
  await say(page, "Count");
  const reply = (await model.next()).text("one ");
  await sees(page, "one");
  const customSection = Buffer.from([0, 2, 1, 120]);
  await drop(page, "api.wasm", Buffer.concat([readFileSync(plugin("web-api")), customSection]));
  await press(page, "Swap");
  reply.text("two ");
  await sees(page, "The plugin in web-api was swapped");
  reply.text("three").end();
  await turnsEnded(page, 1);

  await say(page, "Again");
  (await model.next()).text("Doomed");
  await sees(page, "Doomed");
  await tenon.kill();
  await page.getByText("Reconnecting").waitFor();
  await say(page, "Still there?");
  await page.getByText("The server cannot be reached").waitFor();
  await tenon.start();
  await sees(page, "Interrupted when the server stopped");
  await page.getByText("Reconnecting").waitFor({ state: "detached" });

  await page.getByRole("textbox", { name: "Message" }).press("Enter");
  (await model.next()).text("Back").end();
  await turnsEnded(page, 3);
  // The last deltas before a crash may not have been stored.
  const said = (await transcript(page)).filter((text) => text !== "Doomed");
  assert.deepEqual(said, ["Count", "one two three", "Again", "Still there?", "Back"]);
});

test("markup stays text everywhere, and a reply fetches nothing", async (context) => {
  const { tenon, model, page } = await begin(context);
  const markup = "<img src=x onerror=document.body.remove()>";
  const outside = `${model.url}/tracked`;
  const requested: string[] = [];
  page.on("request", (request) => requested.push(request.url()));
  tenon.write(`${markup}.txt`, `<script>document.body.remove()</script>`);

  await say(page, markup);
  (await model.next())
    .reasoning(markup)
    .call("read", { file_path: `${markup}.txt` })
    .call("bash", { ...OUTSIDE, command: `echo '${markup}' # \u202e` })
    .end();
  await page.locator(".prompt code").getByText("\\u{202e}").waitFor();
  await press(page, "Allow once");
  const attempts = [
    markup,
    `![picture](${outside}.png)`,
    `<img src="${outside}.gif"><link rel=stylesheet href="${outside}.css"><iframe src="${outside}"></iframe>`,
    "[click](javascript:document.body.remove()) [here](/api/sessions)",
    `$\\includegraphics{${outside}.jpg} \\href{javascript:1}{x}$ and $x^2$ for $5 or $6`,
    "```html\n" + markup + "\n```",
  ];
  (await model.next()).text(attempts.join("\n\n")).end();
  await turnsEnded(page, 1);
  await page.locator("math").first().waitFor();
  await page.locator(".hljs-tag").first().waitFor();
  for (const fold of await page.locator(".item .summary").all()) await fold.click();
  await sees(page, "<script>document.body.remove()</script>");
  await sees(page, "for $5 or $6");
  await page.locator(".top-bar").getByRole("button", { name: "Session actions" }).click();
  await page.getByRole("menuitem", { name: "Rename" }).click();
  await page.getByLabel("Title").fill(markup);
  await press(page, "Save");
  await page.locator(".sidebar").getByText(markup).waitFor();
  await say(page, "@img", "End");
  await page.getByRole("option", { name: markup }).waitFor();

  assert.equal(await page.locator("body :is(img:not([src='/favicon.svg']), script, iframe, link)").count(), 0);
  const links = await page
    .getByRole("log")
    .locator("[href]")
    .evaluateAll((all) => all.map((link) => link.getAttribute("href")));
  assert.ok(links.length > 0 && links.every((link) => link?.startsWith(outside)), links.join());
  assert.deepEqual(
    requested.filter((url) => !url.startsWith(new URL(tenon.address).origin)),
    [],
  );

  // Should the sanitiser ever fail, the page's policy still holds.
  const blocked = await page.evaluate(
    (src) =>
      new Promise((resolve) => {
        document.addEventListener("securitypolicyviolation", (event) => resolve(event.effectiveDirective));
        Object.assign(new Image(), { src });
      }),
    outside,
  );
  assert.equal(blocked, "img-src");
  assert.deepEqual(model.visits, []);
});

test("a plugin's panel and card reach their own plugin and nothing else", async (context) => {
  const { model, page } = await begin(context);
  await page.getByRole("link", { name: "Plugins" }).click();
  await page.locator("input[type=file]").setInputFiles(plugin("test-web"));
  await page.getByRole("dialog").getByText("can show a page of its own").waitFor();
  await press(page, "Grant and install");
  await page.locator(".plugin > .summary", { hasText: "test-web" }).click();
  await press(page, "Configure");
  await page.getByLabel("greeting").fill("Good day");
  await press(page, "Save");
  await page.getByRole("link", { name: "Greeter" }).click();
  await page.frameLocator("iframe").getByText("Good day").waitFor();

  const frame = page.frames()[1]!;
  const outcome = (code: string) => frame.evaluate(`(async () => ${code})().then(() => "done", () => "refused")`);
  assert.equal(await outcome("tenon.fetch('/anything')"), "done");
  for (const code of [
    "localStorage.length",
    "parent.localStorage.length",
    "parent.document.title",
    "fetch('/healthz', { mode: 'no-cors' })",
    `fetch('${model.url}/leak', { mode: 'no-cors' })`,
    "tenon.fetch('../../sessions')",
    "tenon.fetch('%2e%2e/%2E%2e/sessions')",
    "tenon.fetch('..\\\\other')",
  ]) {
    assert.equal(await outcome(code), "refused", code);
  }
  await page.evaluate(() => document.addEventListener("securitypolicyviolation", () => (document.title = "blocked")));
  await frame.evaluate(`location = '${model.url}/leak'`);
  await page.waitForFunction(() => document.title === "blocked");
  assert.deepEqual(model.visits, []);

  await page.getByRole("link", { name: "New session" }).click();
  await say(page, "Roll");
  (await model.next()).call("roll", {}).end();
  (await model.next()).text("Lucky").end();
  await page.frameLocator("iframe").getByText("🎲 four").waitFor();
});

test("commands, files, images, pickers, questions, a plan, rewind, export and delete", async (context) => {
  const { tenon, model, page } = await begin(context);
  const composer = page.getByRole("textbox", { name: "Message" });
  tenon.write("src/notes.md", "old\n");
  await composer.pressSequentially("Edit @not");
  await page.getByRole("option", { name: "src/notes.md" }).waitFor();
  await composer.press("Tab");
  await drop(page, "dot.png", PNG, "image/png");
  await composer.press("Enter");
  (await model.next())
    .call("read", { file_path: "src/notes.md" })
    .call("edit", { file_path: "src/notes.md", old_string: "old", new_string: "new" })
    .end();
  const questions = [{ id: "q", question: "Which tone?", options: [{ label: "Dry" }, { label: "Warm" }] }];
  (await model.next())
    .call("todo_write", { todos: [{ content: "Pick a tone", status: "in_progress" }] })
    .call("ask_user_question", { questions })
    .end();
  await page.getByText("Which tone?").last().waitFor();
  await page.reload();
  await page.locator(".strips").getByText("Pick a tone").waitFor();
  await page.getByLabel("Warm").check();
  await press(page, "Answer");
  let reply = await model.next();
  assert.match(reply.asked.slice(-200), /Warm/);
  reply.text("Edited").end();
  await turnsEnded(page, 1);
  assert.equal((await transcript(page))[0], "Edit @src/notes.md");
  assert.equal(await page.locator(".diff .added").textContent(), "+new");
  await page.waitForFunction(() => document.querySelector<HTMLImageElement>(".user-item img")?.naturalWidth === 1);

  await composer.pressSequentially("/usa");
  await page.getByRole("option", { name: "/usage" }).waitFor();
  await composer.press("Enter");
  await composer.press("Enter");
  await sees(page, "Last turn:");

  await press(page, "Permission");
  await page.getByRole("menuitemradio", { name: "Plan first" }).click();
  await page.locator(".chip.active").waitFor();
  await say(page, "Plan it");
  (await model.next()).call("exit_plan_mode", { plan: "# The plan\n\nDo **less**" }).end();
  await page.locator(".prompt strong", { hasText: "less" }).waitFor();
  await page.getByLabel("Approve").first().check();
  await press(page, "Answer");
  reply = await model.next();
  reply.text("Agreed").end();
  await turnsEnded(page, 2);
  await page.locator(".chip.active").waitFor({ state: "detached" });

  const downloading = page.waitForEvent("download");
  await say(page, "/export ");
  assert.match(readFileSync(await (await downloading).path(), "utf8"), /^\{"type":"session"[^]*Agreed/);

  await page.getByRole("button", { name: "Rewind to before this turn" }).first().click();
  await press(page, "Rewind");
  await page.getByRole("dialog").waitFor({ state: "detached" });
  assert.equal(tenon.read("src/notes.md"), "old\n");
  await page.locator(".session").nth(1).waitFor();
  await page.locator(".top-bar").getByRole("button", { name: "Session actions" }).click();
  await page.getByRole("menuitem", { name: "Delete" }).click();
  await press(page, "Delete");
  await page.getByText("What shall we work on?").waitFor();
  await page.locator(".session").nth(1).waitFor({ state: "detached" });
});

test("a long session opens at its end, pages back, and shows a search hit from its start", async (context) => {
  const { tenon, page } = await begin(context);
  importLongSession(tenon, 300);
  await page.goto(new URL("/#/chat/long", tenon.address).href);
  await sees(page, "Answer 300");
  assert.equal(await page.getByText("Question 200", { exact: true }).count(), 0);
  await page.waitForFunction(() => {
    document.querySelector(".messages .scroller")!.scrollTop -= 500;
    return [...document.querySelectorAll(".bubble")].some(({ textContent }) => textContent === "Question 150");
  });
  const numbers = (await page.locator(".bubble").allTextContents()).map((text) => Number(text.slice(9)));
  assert.deepEqual(
    numbers.slice(-151),
    Array.from({ length: 151 }, (_, index) => 150 + index),
  );

  await page.goto(new URL("/#/chat/long/8", tenon.address).href);
  assert.equal(await page.locator(".found").textContent(), "Question 2");
  await page.getByRole("button", { name: "Go to the end" }).waitFor();
  await soon(async () => {
    const y = (await page.locator(".found").boundingBox())?.y ?? NaN;
    assert.ok(y > 0 && y < 800, `it is at ${y}`);
  });
});

test("in Chinese on a phone, and locked without the token", async (context) => {
  const phone = { locale: "zh-CN", viewport: { width: 360, height: 700 }, hasTouch: true, isMobile: true };
  const { tenon, model, page } = await begin(context, new Tenon(), phone);
  await page.getByRole("textbox", { name: "消息" }).fill("你好，世界");
  await press(page, "发送");
  (await model.next()).text(`${"很长".repeat(60)} ${"x".repeat(300)}\n\n\`\`\`\n${"y".repeat(300)}\n\`\`\``).end();
  await turnsEnded(page, 1);
  assert.ok(
    await page.locator(".messages .scroller").evaluate(({ scrollWidth, clientWidth }) => scrollWidth <= clientWidth),
  );
  await press(page, "会话");
  await page.getByRole("searchbox").fill("世界");
  await page.locator(".hit mark").click();

  await page.evaluate(() => localStorage.clear());
  await page.reload();
  await page.getByLabel("令牌").fill(tenon.address);
  await press(page, "继续");
  await sees(page, "你好，世界");
});
