// Asking the model, for agent loops. The world must import `tenon:llm/models`.

import models from "tenon:llm/models@0.1.0";
import { failure } from "./tenon.js";

/** @typedef {{tag: string, val: any}} Variant */

/**
 * The model in the agent's options, else the user's default.
 * @param {any} session
 */
export function chosenModel(session) {
  const name = JSON.parse(session.last("agent/options")?.data ?? "{}").model ?? "";
  const [, provider = "", model] = /^(?:([^/]*)\/)?(.*)$/s.exec(name) ?? [];
  const unset = { reasoningEffort: null, temperature: null, maxTokens: null, stop: [], extra: null };
  return models.resolve({ provider, model, ...unset }).config;
}

/**
 * Makes one attempt, and logs it. Returns the model's calls, and whether its reply was cut at its limit.
 * @param {any} session
 * @param {{config: {provider: string, model: string}, system: string, tools: object[]}} header
 */
export function askModel(session, header) {
  session.append([{ tag: "request-header", val: header }], null);
  const chunks = readReply(session);
  const finish = chunks.find(({ tag }) => tag === "finish")?.val;
  if (!finish) throw failure("STREAM_CLOSED", "the model's reply ended before it was complete");
  if (finish.reason.tag === "error") throw Object.assign(new Error(), { payload: finish.reason.val });

  const truncated = finish.reason.tag === "max-tokens";
  const pieces = Map.groupBy(chunks.filter(({ val }) => val.index !== undefined), ({ val }) => val.index);
  // A truncated call may be incomplete.
  const content = [...pieces.values()].map(block).filter(({ tag }) => !(truncated && tag === "tool-call"));
  const { provider, model } = header.config;
  const source = { tag: "model", val: { provider, model, replay: truncated ? null : finish.replay } };
  const usage = chunks.findLast(({ tag }) => tag === "usage")?.val ?? null;
  const message = { id: "", source, content, extra: null };
  session.append([{ tag: "assistant-message", val: { message, usage, extra: null } }], null);
  return { calls: content.filter(({ tag }) => tag === "tool-call").map(({ val }) => val), truncated };
}

/** @type {(session: any) => Variant[]} */
function readReply(session) {
  const reply = models.send(session.request(null));
  const batches = [];
  for (let chunks = reply.read(); chunks.length > 0; chunks = reply.read()) {
    session.append([{ tag: "chunks", val: chunks }], null);
    batches.push(chunks);
  }
  return batches.flat();
}

/** @type {(pieces: Variant[]) => Variant} */
function block(pieces) {
  const end = pieces.find(({ tag }) => tag === "block-end");
  if (end) return end.val.block;
  const [{ tag }, deltas] = [pieces[0], pieces.map(({ val }) => val)];
  if (tag !== "tool-call") return { tag, val: deltas.map(({ text }) => text).join("") };
  const name = deltas.findLast((delta) => delta.name)?.name ?? "";
  return { tag, val: { id: deltas.at(-1).id, name, arguments: deltas.map((delta) => delta.arguments).join("") } };
}
