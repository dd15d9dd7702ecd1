// A Chat Completions server on loopback, whose replies a test writes piece by piece.

import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";

/** It only ends a hang, so it allows for compiling plugins on a busy machine. */
export const PATIENCE_MS = Number(process.env.PATIENCE_MS ?? 180_000);

export class Reply {
  private calls = 0;
  private static made = 0;
  /** The request's messages, as JSON. */
  readonly asked: string;
  readonly key: string | undefined;
  private readonly response: ServerResponse;

  constructor(asked: string, key: string | undefined, response: ServerResponse) {
    this.asked = asked;
    this.key = key;
    this.response = response;
  }

  text(content: string): this {
    return this.send({ choices: [{ index: 0, delta: { content } }] });
  }

  reasoning(text: string): this {
    return this.send({ choices: [{ index: 0, delta: { reasoning_content: text } }] });
  }

  call(name: string, input: object): this {
    const call = {
      index: this.calls++,
      id: `call_${Reply.made++}`,
      function: { name, arguments: JSON.stringify(input) },
    };
    return this.send({ choices: [{ index: 0, delta: { tool_calls: [call] } }] });
  }

  end(): void {
    const usage = { prompt_tokens: 41_000, completion_tokens: 180, prompt_tokens_details: { cached_tokens: 36_000 } };
    this.send({ choices: [{ index: 0, delta: {}, finish_reason: this.calls > 0 ? "tool_calls" : "stop" }], usage });
    this.response.end("data: [DONE]\n\n");
  }

  refuse(status: number, message: string): void {
    this.response.writeHead(status).end(JSON.stringify({ error: { message } }));
  }

  private send(event: object): this {
    if (!this.response.headersSent) this.response.writeHead(200, { "content-type": "text/event-stream" });
    this.response.write(`data: ${JSON.stringify(event)}\n\n`);
    return this;
  }
}

export class Model {
  /** The paths of requests that are not for a completion. */
  readonly visits: string[] = [];
  private readonly waiting: Reply[] = [];
  private readonly server = createServer((request, response) => {
    const key = request.headers.authorization?.replace("Bearer ", "");
    if (request.method !== "POST") {
      this.visits.push(request.url ?? "");
      if (key === "wrong") return new Reply("", key, response).refuse(401, "That key is not valid");
      return void response.end(JSON.stringify({ data: [{ id: "deepseek-v4-flash" }] }));
    }
    void json(request).then((body) => {
      const { messages, tools } = body as { messages: { content: unknown }[]; tools?: unknown };
      const reply = new Reply(JSON.stringify(messages), key, response);
      // An empty title leaves the one that was made of the first words.
      if (!tools && reply.asked.includes("a title")) return reply.text(" ").end();
      this.waiting.push(reply);
      this.server.emit("asked");
    });
  });

  async start(): Promise<this> {
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    return this;
  }

  get url(): string {
    return `http://127.0.0.1:${(this.server.address() as AddressInfo).port}`;
  }

  /** Waits for the next request. */
  async next(): Promise<Reply> {
    while (this.waiting.length === 0) await once(this.server, "asked", { signal: AbortSignal.timeout(PATIENCE_MS) });
    return this.waiting.shift()!;
  }

  stop(): void {
    this.server.close().closeAllConnections();
  }
}
