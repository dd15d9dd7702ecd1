// What the transcript draws: the cards of tools, from the events that those really log, and replies as they grow.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { resolve } from "node:path";
import { test } from "node:test";
import { Tenon, executablePath, launchBrowser, say, sees, soon, turnsEnded } from "./harness.ts";

const FOUND = {
  answers: [{ answer: "Every **fourth** year" }],
  results: [{ url: "https://calendar.test/leap", title: "Leap years", content: "Centuries are <b>special</b>" }],
};
const PAGE = "<html><title>Calendars</title><h1>The rule</h1><p>Divide by <b>400</b>.</p></html>";
const WORKFLOW = `phase("Count"); log("Asking"); return await agent("Count the files", { label: "Counter" });`;
const PLUGIN = `plugin.tool({ name: "tally", description: "Counts", parameters: { type: "object" }, run: () => 42 });`;

const skip = !executablePath && !process.env.CI && "chromium is missing";

test("searches, skills, workflows, goals, MCP and the model's plugins have cards", { skip }, async (context) => {
  const site = createServer(({ url }, response) => {
    const isSearch = url!.startsWith("/search");
    response.setHeader("content-type", isSearch ? "application/json" : "text/html");
    response.end(isSearch ? JSON.stringify(FOUND) : PAGE);
  });
  await once(site.listen(0, "127.0.0.1"), "listening");
  const origin = `http://127.0.0.1:${(site.address() as AddressInfo).port}`;
  const [tenon, browser] = [new Tenon(), await launchBrowser()];
  context.after(() => site.close().closeAllConnections());
  context.after(() => Promise.all([browser.close(), tenon.dispose()]));

  const configure = (name: string, value: unknown) => tenon.write(`../home/.tenon/${name}`, JSON.stringify(value));
  const server = resolve(import.meta.dirname, "../../tests/tests/abilities/server.py");
  const grant = { call: ["user/approval"], read: ["agent/options"], http: [origin], may: ["vouch-read-only"] };
  configure("settings.yaml", { webSearch: { searxng: origin } });
  configure("mcp.json", { mcpServers: { notes: { command: "python3", args: [server], ask: false } } });
  configure("patch.yml", [
    { id: "runtime-plugins", disabled: false },
    { id: "mcp", config: { firstWaitMs: 120_000 } },
    { id: "tool-web-fetch", grant, config: { allow: ["*"] } },
  ]);
  tenon.write(".agents/skills/deploy/SKILL.md", "---\ndescription: Ship it\n---\n# Steps\n\n1. Tag\n2. Push\n");
  const { model } = await tenon.start();
  const page = await tenon.open(browser);

  await say(page, "Use everything");
  (await model.next())
    .call("web_search", { query: "leap year rule" })
    .call("web_fetch", { url: `${origin}/rule` })
    .call("skill", { name: "deploy" })
    .call("mcp__notes__raw", { content: [{ type: "text", text: "A note" }] })
    .call("workflow", { script: WORKFLOW, meta: { name: "census", description: "Counts files" } })
    .end();
  (await model.next()).text("Three files").end();
  const definition = { name: "Tally", purpose: "Counts things", code: { host: PLUGIN }, uses: [] };
  (await model.next()).call("plugin_define", { plugin: { kind: "new", idPrefix: "own" }, ...definition }).end();
  const defined = await model.next();
  const ids = JSON.parse(/Stored (\{.*?\})/.exec(defined.asked)![1]!.replaceAll("\\", "")) as object;
  defined.call("plugin_run", { ...ids, mode: "run" }).end();
  (await model.next()).call("tally", {}).call("create_goal", { objective: "All green", max_goal_rounds: 5 }).end();
  (await model.next()).text("Begun").end();
  const round = await model.next();
  const [, id, revision] = /<goal id=\\"(.*?)\\" revision=\\"(\d+)/.exec(round.asked)!;
  await page.locator(".strip", { hasText: "All green" }).getByText("Round 1").waitFor();
  round.call("update_goal", { goal_id: id, revision: Number(revision), action: "complete" }).end();
  (await model.next()).text("Reached it").end();
  await turnsEnded(page, 2);

  const cards = {
    "Search the webleap year rule": "Every fourth yearLeap yearsCenturies are <b>special</b>",
    [`Fetch${origin}/rule`]: `${origin}/rule (HTTP 200)CalendarsThe ruleDivide by 400.`,
    Skilldeploy: "StepsTagPush",
    "notes · raw": '{  "content": [    {      "type": "text",      "text": "A note"    }  ]}A note',
    Workflowcensus: `${WORKFLOW}CountAskingThree files Counter`,
    "Write a pluginTally": `${PLUGIN}Stored ${JSON.stringify(ids)}. Start it with plugin_run.`,
    tally: "42",
    "Set a goalAll green": "All greenBegun",
    "Update the goalcomplete": "All greenReached",
  };
  for (const [summary, body] of Object.entries(cards)) {
    const card = page.locator(".tool").filter({ hasText: new RegExp(`^${summary}`) });
    await card.locator(".summary").click();
    await soon(async () => assert.equal((await card.locator(".body").textContent())?.replaceAll("\n", ""), body));
  }
  assert.equal(await page.getByRole("link", { name: "Leap years" }).getAttribute("href"), FOUND.results[0]!.url);
  await sees(page, "The model's plugin Tally is running");
  assert.deepEqual(tenon.faults, []);
});

test("a list or table that streams in ends as it would be drawn whole", { skip }, async (context) => {
  const [tenon, browser] = [new Tenon(), await launchBrowser()];
  context.after(() => Promise.all([browser.close(), tenon.dispose()]));
  const { model } = await tenon.start();
  const page = await tenon.open(browser);
  await say(page, "List them");
  const reply = await model.next();
  const pieces = [
    "3. a1\n4. a2\n5. a3\n6. **a4",
    "** a5\n   - a6\n7. a7\n\n8. a8\n9. a9",
    "\n10. b1\n\n| b2 |\n|-:|\n| b3 |\n| b4 |\n| b5",
    " b6 |\n| b7 |\n| b8",
  ];
  for (const piece of pieces) {
    reply.text(piece);
    await sees(page, piece.slice(-2));
  }
  const drawn = async (selector: string) => (await page.locator(selector).innerHTML()).replaceAll("\n", "");
  const streamed = await drawn(".live .markdown");
  reply.end();
  await turnsEnded(page, 1);
  assert.equal(streamed, await drawn(".text-item .markdown"));
});
