// Write plugins for tenon in JavaScript.
//
// A tool is one call of `tool`. Every interface that `world.wit` imports is also a module, such as
// "tenon:host/store@0.1.0", and an object that `plugin.js` exports under the name of an interface implements it.
// Everything is synchronous.

import context from "tenon:host/context@0.1.0";
import http from "tenon:host/http@0.1.0";
import streams from "tenon:host/streams@0.1.0";

/**
 * @typedef {object} Tool
 * @property {string} description
 * @property {object} [parameters] A JSON Schema.
 * @property {boolean} [parallel]
 * @property {boolean} [readOnly]
 * @property {number} [timeoutMs]
 * @property {(input: any) => unknown} run Returns text, or anything with a JSON form. Throwing fails the call.
 */

const MAX_RESPONSE_BYTES = 16n << 20n;

/** @type {{kind: string, name: string, data: string}[]} */
const registrations = [];
/** @type {Map<string, Tool>} */
const offered = new Map();

/**
 * Offers a tool to the model.
 * @param {string} name
 * @param {Tool} definition
 */
export function tool(name, definition) {
  if (definition.run?.constructor !== Function) {
    throw new Error(`the tool ${name} needs a \`run\` function that is not async; everything here returns at once`);
  }
  register("tools/tool", name, { parameters: { type: "object", properties: {} }, ...definition });
  offered.set(name, definition);
}

/**
 * Adds an entry to the registry, such as a `prompt/section`. Call it while the module loads.
 * @param {string} kind
 * @param {string} name
 */
export function register(kind, name, data = {}) {
  registrations.push({ kind, name, data: JSON.stringify(data) });
}

/** The row's configuration. */
export function config() {
  return JSON.parse(context.config());
}

/**
 * A line in the plugin's log.
 * @param {unknown[]} values
 */
export function log(...values) {
  context.report("info", values.map((value) => (typeof value === "string" ? value : JSON.stringify(value))).join(" "));
}

Object.assign(globalThis, { console: { debug: log, log, info: log, warn: log, error: log } });

/**
 * What an export can throw, and its caller gets as an error.
 * @param {string} code
 * @param {string} message
 */
export function failure(code, message) {
  return Object.assign(new Error(message), { payload: { kind: "failed", code, message, details: null } });
}

/**
 * A call's arguments, without those that are null: many models write that for what they leave out.
 * @param {{arguments(): string}} call
 */
export function argumentsOf(call) {
  const given = Object.entries(JSON.parse(call.arguments().trim() || "{}"));
  return Object.fromEntries(given.filter(([, value]) => value !== null));
}

/**
 * An HTTP request to a granted host. It follows no redirect. `secrets` gives headers that the host fills in:
 * `{ authorization: ["Bearer ", "WEATHER_KEY"] }`.
 * @param {string} url
 * @param {{method?: string, headers?: Record<string, string>, secrets?: Record<string, [string, string]>, body?: string}} options
 */
export function fetch(url, { method = "GET", headers = {}, secrets = {}, body } = {}) {
  const request = {
    method,
    url,
    headers: Object.entries(headers).map(([name, value]) => ({ name, value })),
    secrets: Object.entries(secrets).map(([name, [prefix, secret]]) => ({ name, prefix, secret })),
    timeoutMs: null,
    publicOnly: false,
    extra: null,
  };
  const response = http.send(request, body === undefined ? null : new streams.Buffer(encode(body)));
  const content = response.body.readAll(MAX_RESPONSE_BYTES);
  /** @type {Uint8Array} */
  const bytes = content.read(0n, content.size());
  /** @type {{name: string, value: string}[]} */
  const fields = response.headers;
  return {
    /** @type {number} */
    status: response.status,
    headers: Object.fromEntries(fields.map(({ name, value }) => [name, value])),
    bytes,
    text: () => decode(bytes),
    json: () => JSON.parse(decode(bytes)),
  };
}

// QuickJS has no TextEncoder, but its URI functions speak UTF-8.

/** @param {string} text */
function encode(text) {
  return Uint8Array.from(unescape(encodeURIComponent(text)), (byte) => byte.charCodeAt(0));
}

/** @param {Uint8Array} bytes */
function decode(bytes) {
  return decodeURIComponent(bytes.toHex().replace(/../g, "%$&"));
}

export const lifecycle = { activate: () => registrations };

export const tools = {
  /**
   * @param {{name(): string}} entry
   * @param {{arguments(): string}} call
   */
  invoke(entry, call) {
    try {
      const result = offered.get(entry.name())?.run(argumentsOf(call)) ?? "";
      if (result instanceof Promise) throw new Error("a tool cannot be async; every function here returns at once");
      const value = typeof result === "string" ? null : JSON.stringify(result);
      const content = [{ tag: "text", val: value ?? result }];
      return { content, error: null, value, meta: null, contexts: [], concludesTurn: false, extra: null };
    } catch (error) {
      if (error instanceof Error && "payload" in error) throw error;
      if (error instanceof Error) log(`${error}\n${error.stack}`);
      throw failure("FAILED", String(error).replace(/^Error: /, ""));
    }
  },
};
