// Folds a log's events into the things that a chat shows. Items are never changed, only replaced, so the view can
// skip those that it has drawn.

import type { Block, Chunk, EndReason, EventData, Failure, Json, LogEvent } from "../api/types";

export interface ToolCall {
  id: string;
  name: string;
  arguments: string;
  result?: Block[];
  failed?: boolean;
  meta?: Json;
  approval?: string;
  /** The calls that a program made. */
  inner?: ToolCall[];
  subagents?: { id: string; label: string }[];
  /** What a workflow has said of itself. */
  progress?: string[];
}

type Content =
  | { kind: "user"; content: Block[] }
  | { kind: "context" | "summary"; plugin: string; content: Block[] }
  | { kind: "text" | "reasoning"; text: string }
  | ({ kind: "tool" } & ToolCall)
  | { kind: "retry"; failure: Failure; until: number }
  | { kind: "command"; line: string; text?: string; error?: Failure }
  | { kind: "swap"; row: string }
  | ({ kind: "model-plugin" } & EventData["runtime-plugin/changed"])
  | { kind: "problem"; text: string }
  | { kind: "end"; turn: number; reason: EndReason; answer: string; ms?: number; tokens: number; modelMs: number };

export type Item = Content & { key: string; seq: number };

export const textOf = (blocks: Block[]): string =>
  blocks.flatMap((block) => (block.type === "text" ? block.text : [])).join("\n");

/** The reply that is arriving. */
export class Draft {
  private readonly parts = new Map<number, Block>();

  get blocks(): Block[] {
    return [...this.parts.values()];
  }

  absorb(event: LogEvent): void {
    if (event.type === "assistant/chunk") this.add(event.data.chunk);
    const isNewAttempt = event.type === "llm/retry" || (event.type === "request/sent" && !event.data.purpose);
    if (isNewAttempt || event.type === "assistant/message" || event.type === "step/end") this.parts.clear();
  }

  private add(chunk: Chunk): void {
    if (!("index" in chunk)) return;
    const before = this.parts.get(chunk.index);
    if (chunk.type === "block-end") {
      this.parts.set(chunk.index, chunk.block);
    } else if (chunk.type === "tool-call-delta") {
      const known = before?.type === "tool-call" ? before : { name: "", arguments: "" };
      const [name, text] = [chunk.name ?? known.name, known.arguments + chunk.argumentsDelta];
      this.parts.set(chunk.index, { type: "tool-call", id: chunk.id, name, arguments: text });
    } else {
      const text = (before && "text" in before ? before.text : "") + chunk.text;
      this.parts.set(chunk.index, { type: chunk.type === "text-delta" ? "text" : "reasoning", text });
    }
  }
}

export class Transcript {
  readonly items: Item[] = [];
  private readonly positions = new Map<string, number>();
  private readonly approvals = new Map<string, string | undefined>();
  private turn: { started?: number; answer: string; tokens: number; modelMs: number } = newTurn();
  private stepStarted = 0;

  /** `cut` has the replies that were stopped midway, by the seq of their step's end. */
  constructor(private readonly cut: Map<number, Block[]>) {}

  absorb(event: LogEvent): void {
    try {
      this.fold(event);
    } catch {
      // A plugin or an imported log may give a known type another shape. The trajectory still shows the event.
    }
  }

  private fold(event: LogEvent): void {
    const add = (content: Content, name?: string) => this.add(event.seq, content, name);
    const replaces = typeof event.surfaceOp === "object";
    switch (event.type) {
      case "turn/start":
        this.turn = { ...newTurn(), started: event.time };
        break;
      case "step/start":
        this.stepStarted = event.time;
        break;
      case "user/message": {
        const { content, source } = event.data;
        if (source.kind === "user" && !replaces) return add({ kind: "user", content });
        return add({ kind: replaces ? "summary" : "context", plugin: source.plugin ?? source.kind, content });
      }
      case "assistant/message":
        if (replaces) break;
        this.turn.tokens += event.data.usage?.outputTokens ?? 0;
        this.turn.modelMs += event.time - this.stepStarted;
        return this.addReply(event.seq, event.data.message.content);
      case "step/end":
        return this.addReply(event.seq, this.cut.get(event.seq)?.filter((block) => block.type !== "tool-call") ?? []);
      case "tool/result": {
        const [block] = event.data.message.content;
        if (replaces || block?.type !== "tool-result") break;
        const { meta } = event.data;
        return this.amendCall(block.toolCallId, () => ({ result: block.content, failed: block.isError, meta }));
      }
      case "tool/code-dispatch-start":
      case "tool/code-dispatch": {
        const { rootCallId, subCallId: id, name, arguments: given } = event.data;
        const call: ToolCall = { id, name, arguments: typeof given === "string" ? given : JSON.stringify(given) };
        if ("content" in event.data)
          Object.assign(call, { result: event.data.content, failed: event.data.isError, meta: event.data.meta });
        this.positions.set(`call ${id}`, this.positions.get(`call ${rootCallId}`) ?? -1);
        return this.amendCall(rootCallId, ({ inner = [] }) => {
          const known = inner.findLastIndex((other) => other.id === id);
          return { inner: known < 0 ? [...inner, call] : inner.with(known, call) };
        });
      }
      case "subagent/started": {
        const { callId, childSessionId: id, label } = event.data;
        return this.amendCall(callId, ({ subagents = [] }) => ({ subagents: [...subagents, { id, label }] }));
      }
      case "workflow/progress": {
        const { callId, phase, message } = event.data;
        return this.amendCall(callId, ({ progress = [] }) => ({
          progress: [...progress.slice(-200), phase ?? message ?? ""],
        }));
      }
      case "runtime-plugin/changed":
        return add({ ...event.data, kind: "model-plugin" });
      case "approval/asked":
        this.approvals.set(event.data.id, event.data.callId);
        return this.amendCall(event.data.callId, () => ({ approval: "asked" }));
      case "approval/decided": {
        // A program goes on after one of its calls was rejected.
        const [callId, { outcome }] = [this.approvals.get(event.data.id), event.data];
        return this.amendCall(callId, ({ id }) => ({ approval: id === callId ? outcome : undefined }));
      }
      case "llm/retry":
        return add({ kind: "retry", failure: event.data.failure, until: event.time + event.data.delayMs });
      case "command/run":
        return add({ kind: "command", line: `/${event.data.name} ${event.data.input}`.trim() }, `run ${event.seq}`);
      case "command/done":
        return this.amend(`run ${event.data.runSeq}`, () => ({ text: event.data.text ?? "", error: event.data.error }));
      case "compaction/end":
        return event.data.error ? add({ kind: "problem", text: event.data.error }) : undefined;
      case "plugin/swapped":
        return add({ kind: "swap", row: event.data.row });
      case "turn/end": {
        const { started, ...totals } = this.turn;
        const { turn, reason } = event.data;
        return add({ kind: "end", turn, reason, ms: started && event.time - started, ...totals });
      }
    }
  }

  private addReply(seq: number, blocks: Block[]): void {
    this.turn.answer = textOf(blocks).trim() || this.turn.answer;
    for (const block of blocks) {
      if (block.type === "tool-call") {
        this.add(seq, { kind: "tool", id: block.id, name: block.name, arguments: block.arguments }, `call ${block.id}`);
      } else if ((block.type === "text" || block.type === "reasoning") && block.text.trim()) {
        this.add(seq, { kind: block.type, text: block.text });
      }
    }
  }

  private add(seq: number, content: Content, name?: string): void {
    const last = this.items.at(-1);
    if (name) this.positions.set(name, this.items.length);
    this.items.push({ ...content, seq, key: last?.seq === seq ? `${last.key}+` : String(seq) });
  }

  /** A call that a program made stands for the program's. */
  private amendCall(id: string | undefined, change: (call: ToolCall) => Partial<ToolCall>): void {
    this.amend(`call ${id}`, (item) => change(item as ToolCall));
  }

  private amend(name: string, change: (item: Item) => object): void {
    const position = this.positions.get(name) ?? -1;
    const item = this.items[position];
    if (item) this.items[position] = { ...item, ...change(item) };
  }
}

const newTurn = () => ({ answer: "", tokens: 0, modelMs: 0 });
