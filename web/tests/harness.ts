// The built tenon in a scratch home, and a page of it in Chromium.

import assert from "node:assert/strict";
import { execFileSync, spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";
import { chromium, type Browser, type BrowserContextOptions, type Page } from "playwright-core";
import { Model, PATIENCE_MS } from "./model.ts";

const TARGET = resolve(import.meta.dirname, "../..", process.env.CARGO_TARGET_DIR ?? "target");

export const plugin = (name: string): string =>
  join(TARGET, `wasm32-wasip2/wasm-dev/${name.replaceAll("-", "_")}.wasm`);

/** Undefined if the machine has none. */
export const executablePath =
  process.env.CHROMIUM ??
  ["chromium", "chromium-browser", "google-chrome"]
    .flatMap((name) => (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, name)))
    .find(existsSync);

export function launchBrowser(): Promise<Browser> {
  assert.ok(executablePath, "chromium is missing: install it, or set CHROMIUM");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic", "--no-proxy-server"] });
}

export class Tenon {
  readonly root = mkdtempSync(join(tmpdir(), "tenon-"));
  readonly model = new Model();
  /** With the token. */
  address = "";
  /** Uncaught exceptions of its pages. */
  readonly faults: string[] = [];
  private server?: ChildProcess;
  private readonly env: Record<string, string>;
  private readonly program: string;

  constructor(
    env: Record<string, string> = { DEEPSEEK_API_KEY: "sk-scripted" },
    program = join(TARGET, "debug/tenon"),
  ) {
    this.env = env;
    this.program = program;
  }

  /** A relative path is in the workspace. */
  write(path: string, content: string): void {
    const file = resolve(this.root, "project", path);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, content);
  }

  read(path: string): string {
    return readFileSync(resolve(this.root, "project", path), "utf8");
  }

  /** On the same port as before, if it has run. */
  async start(): Promise<this> {
    if (!this.address) await this.model.start();
    ["project", "home", "tmp"].forEach((folder) => mkdirSync(join(this.root, folder), { recursive: true }));
    const port = this.address ? new URL(this.address).port : "0";
    this.server = spawn(this.program, ["web", "--no-open", "--port", port], {
      ...this.setting(),
      stdio: ["ignore", "pipe", "inherit"],
    });
    [this.address] = (await once(createInterface(this.server.stdout!), "line", {
      signal: AbortSignal.timeout(PATIENCE_MS),
    })) as [string];
    return this;
  }

  run(...words: string[]): string {
    return execFileSync(this.program, words, { ...this.setting(), encoding: "utf8", maxBuffer: 1 << 30 });
  }

  async open(browser: Browser, options: BrowserContextOptions = {}): Promise<Page> {
    const page = await (
      await browser.newContext({ viewport: { width: 1280, height: 800 }, locale: "en", ...options })
    ).newPage();
    page.setDefaultTimeout(PATIENCE_MS);
    page.on("pageerror", (error) => this.faults.push(error.stack ?? error.message));
    await page.goto(this.address);
    return page;
  }

  async kill(): Promise<void> {
    if (this.server?.kill("SIGKILL")) await once(this.server, "exit");
  }

  async dispose(): Promise<void> {
    await this.kill();
    this.model.stop();
    rmSync(this.root, { recursive: true, force: true, maxRetries: 5 });
  }

  private setting(): { cwd: string; env: NodeJS.ProcessEnv } {
    const env = {
      PATH: process.env.PATH,
      HOME: join(this.root, "home"),
      TMPDIR: join(this.root, "tmp"),
      TENON_CACHE: join(TARGET, "test-cache"),
      DEEPSEEK_BASE_URL: this.model.url,
    };
    return { cwd: join(this.root, "project"), env: { ...env, ...this.env } };
  }
}

export async function say(page: Page, text: string, key = "Enter"): Promise<void> {
  const composer = page.getByRole("textbox", { name: "Message" });
  await composer.fill(text);
  await composer.press(key);
}

export const press = (page: Page, name: string): Promise<void> =>
  page.getByRole("button", { name, exact: true }).last().click();

/** Waits until the transcript has this text. */
export const sees = (page: Page, text: string): Promise<void> =>
  page.getByRole("log").getByText(text).first().waitFor();

export const turnsEnded = (page: Page, count: number): Promise<void> =>
  page
    .locator(".turn-end")
    .nth(count - 1)
    .waitFor();

/** What the user and the model said, in order. */
export const transcript = async (page: Page): Promise<string[]> =>
  (await page.locator(".bubble, .text-item").allTextContents()).map((text) => text.trim());

/** Repeats assertions on what the page may still be drawing, until they hold. */
export async function soon(check: () => Promise<void>): Promise<void> {
  for (const end = Date.now() + PATIENCE_MS; Date.now() < end; await setTimeout(50)) {
    try {
      return await check();
    } catch (error) {
      if (!(error instanceof assert.AssertionError)) throw error;
    }
  }
  return check();
}

export const reads = (page: Page, expected: string[]): Promise<void> =>
  soon(async () => assert.deepEqual(await transcript(page), expected));

export async function drop(page: Page, name: string, bytes: Buffer, type = ""): Promise<void> {
  await page.evaluate(
    ([name, encoded, type]) => {
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File([Uint8Array.from(atob(encoded), (byte) => byte.charCodeAt(0))], name, { type }));
      document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
    },
    [name, bytes.toString("base64"), type] as const,
  );
}
