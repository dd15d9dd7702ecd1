// Pictures of every screen, in both themes and at both widths: `npm run screenshots FOLDER`.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Tenon, drop, launchBrowser, plugin, press, say, sees, turnsEnded } from "./harness.ts";

const [folder = "screenshots", only = ""] = process.argv.slice(2);
const SIZES = { wide: { width: 1280, height: 800 }, narrow: { width: 390, height: 800 } };
const ANSWER = `Fixed. \`is_leap\` treated every fourth year as a leap year, so **1900** was wrong. Centuries now count only when they divide by 400.

| Year | Before | Now |
|---|---|---|
| 1900 | leap | common |
| 2000 | leap | leap |

All three checks pass.`;
const RICH = `## The rule

A year has $365.2425$ days on average:

$$365 + \\frac{1}{4} - \\frac{1}{100} + \\frac{1}{400}$$

1. Divisible by 4: leap
2. Unless by 100, see [the calendar](https://example.com/calendar)

\`\`\`python
def days(year: int) -> int:
    """The length of a year."""
    return 366 if is_leap(year) else 365  # never 364
\`\`\`

> Julian dates need another rule.`;

const [tenon, browser] = [new Tenon({}), await launchBrowser()];
try {
  tenon.write("dates.py", "def is_leap(year):\n    return year % 4 == 0\n");
  tenon.write(
    "check.py",
    'from dates import is_leap\nassert [is_leap(y) for y in (1900, 2000, 2024)] == [False, True, True]\nprint("3 passed")\n',
  );
  const { model } = await tenon.start();
  const page = await tenon.open(browser, { reducedMotion: "reduce" });
  const shoot = async (name: string, prepare?: () => Promise<unknown>) => {
    for (const [width, size] of name.match(only) ? Object.entries(SIZES) : []) {
      await page.setViewportSize(size);
      await prepare?.();
      for (const colorScheme of ["dark", "light"] as const) {
        await page.emulateMedia({ colorScheme });
        await page.waitForTimeout(150);
        await page.screenshot({ path: join(folder, `${name}-${width}-${colorScheme}.png`) });
      }
      if (prepare) await page.keyboard.press("Escape");
    }
    await page.setViewportSize(SIZES.wide);
  };
  const visit = (name: string) => page.getByRole("link", { name, exact: true }).first().click();

  await page.getByLabel("API key").fill("sk-scripted");
  await shoot("first-run");
  await press(page, "Continue");
  await press(page, "Save");
  await page.getByRole("button", { name: "Model" }).first().waitFor();
  await shoot("new");
  for (const task of [
    "Add a dry-run flag to the importer",
    "Why is the nightly build slow?",
    "Explain the leap year rule",
  ]) {
    await visit("New session");
    await say(page, task);
    (await model.next()).text(RICH).end();
    await turnsEnded(page, 1);
  }
  await shoot("markdown");
  await shoot("permission", () => press(page, "Permission"));
  await shoot("model", () => press(page, "Model"));
  await shoot("commands", () => say(page, "/", "End").then(() => page.getByRole("option").first().waitFor()));

  await visit("New session");
  await say(page, "The leap year check fails. Find out why, and fix it");
  (await model.next())
    .reasoning("The check names is_leap, so I will read that first.")
    .call("grep", { pattern: "is_leap" })
    .call("read", { file_path: "dates.py" })
    .end();
  (await model.next())
    .call("edit", {
      file_path: "dates.py",
      old_string: "year % 4 == 0",
      new_string: "year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)",
    })
    .end();
  (await model.next()).call("bash", { command: "python3 -B check.py", description: "Run the checks" }).end();
  (await model.next()).text(ANSWER).end();
  await turnsEnded(page, 1);
  await shoot("chat");
  await shoot("rewind", () =>
    press(page, "Rewind to before this turn").then(() => page.locator("dialog .diff").waitFor()),
  );

  await fetch(new URL(`/api/sessions/${page.url().split("/").at(-1)}${new URL(tenon.address).search}`, tenon.address), {
    method: "PATCH",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ options: { tools: "both" } }),
  });
  await say(page, "Now publish it");
  const todos = ["Run the checks", "Tag the release", "Write the notes"].map((content, at) => ({
    content,
    status: ["completed", "in_progress", "pending"][at],
  }));
  const escalation = {
    sandbox_permissions: "danger-full-access",
    justification: "The tag goes in a folder outside the workspace",
  };
  (await model.next())
    .call("todo_write", { todos })
    .call("bash", { command: "echo v1.2.0 > ../tag && cat ../tag", description: "Tag", ...escalation })
    .end();
  await page.getByText("needs your approval").waitFor();
  await say(page, "Mention the fix in the notes too");
  await page.locator(".queued").waitFor();
  await shoot("approval");
  await press(page, "Allow once");
  const options = [
    { label: "Stable", description: "Everyone gets it" },
    { label: "Beta", description: "Only those who opted in" },
  ];
  (await model.next())
    .call("ask_user_question", {
      questions: [{ id: "channel", header: "Release", question: "Which channel is it for?", options }],
    })
    .end();
  await page.getByLabel("Stable").check();
  await shoot("question");
  await press(page, "Answer");
  (await model.next())
    .call("subagent", { description: "Draft the notes", prompt: "Draft release notes", run_in_background: false })
    .call("run_code", {
      description: "Count lines",
      code: 'const file = await tools.read({ file_path: "dates.py" });\nreturn file.text.split("\\n").length;',
    })
    .end();
  (await model.next()).text("Leap years are **right** now.").end();
  (await model.next()).text("Tagged.").end();
  (await model.next()).refuse(400, "The model is not available in your region");
  await turnsEnded(page, 3);
  await say(page, "Try again");
  (await model.next()).reasoning("The notes should be short").text("Here are the notes so far");
  await sees(page, "notes so far");
  for (const card of ["Subagent", "Run code"]) await page.locator(".tool > .summary", { hasText: card }).click();
  await shoot("failure");
  await page.locator(".inner-calls").scrollIntoViewIfNeeded();
  await shoot("cards");
  await press(page, "Stop");

  await visit("Trajectory");
  await page.getByRole("option", { name: "request/sent" }).nth(3).click();
  await page.getByText("System prompt").waitFor();
  await shoot("trajectory");
  await page.getByRole("searchbox", { name: "Search sessions" }).fill("leap");
  await page.locator(".hit").first().waitFor();
  await shoot("search", () => page.keyboard.press("Control+k"));
  await page.getByRole("searchbox", { name: "Search sessions" }).fill("");
  await visit("Plugins");
  await drop(page, "web.wasm", readFileSync(plugin("test-web")));
  await page.getByRole("dialog").waitFor();
  await shoot("install");
  await press(page, "Grant and install");
  await page.locator(".plugin > .summary", { hasText: "test-web" }).click();
  await shoot("plugins");
  await visit("Greeter");
  await page.frameLocator("iframe").getByText("Hello").waitFor();
  await shoot("panel");
  await visit("Settings");
  await page.getByText("Key stored").waitFor();
  await shoot("settings");
  await page.getByLabel("Language").selectOption("zh");
  await page.locator(".session a").first().click();
  await turnsEnded(page, 1);
  await shoot("chinese");
  await page.evaluate(() => localStorage.clear());
  await page.reload();
  await page.getByLabel("Token").waitFor();
  await shoot("locked");
} catch (error) {
  await browser
    .contexts()[0]
    ?.pages()[0]
    ?.screenshot({ path: join(folder, "last.png") });
  throw error;
} finally {
  tenon.faults.forEach((fault) => console.error(fault));
  await Promise.all([browser.close(), tenon.dispose()]);
}
