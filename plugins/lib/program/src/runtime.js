// What every program has: a console, timers, and requests that its caller answers. `extend` adds what one kind of
// program has besides, and starts it. The caller trusts nothing that is sent from here.
/** @satisfies {(extend: Extension, input: unknown) => (main: Kit["main"], send: (text: string) => void, receive: () => string) => () => boolean} */
((extend, input) => (main, send, receive) => {
  const { parse, stringify } = JSON;
  /** @type {Map<number, {resolve: (value: unknown) => void, reject: (error: Error) => void}>} */
  const awaited = new Map();
  /** @type {Map<number, {due: number, action: () => unknown}>} */
  const timers = new Map();
  /** @type {object[]} */
  let unsent = [];
  let lastId = 0;
  /** @type {object | undefined} */
  let ending;

  /** @type {Kit["tell"]} */
  const tell = (message) => send(stringify(message));
  /** @type {(key: string, value: unknown) => unknown} */
  const plain = (_, value) => {
    if (value instanceof Error) return { ...value, name: value.name, message: value.message };
    if (value instanceof Map) return Object.fromEntries(value);
    if (value instanceof Set) return [...value];
    if (value instanceof Promise) return "[a promise that was not awaited]";
    if (typeof value === "string") return value.toWellFormed();
    return typeof value === "bigint" ? String(value) : value;
  };
  /** @type {Kit["show"]} */
  const show = (value) => {
    try {
      if (typeof value === "object" && !(value instanceof Error)) return stringify(value, plain);
    } catch {
      return "[a value that refers to itself]";
    }
    return String(value).toWellFormed();
  };
  /** @param {any} error */
  const fail = (error) => {
    const line = /program:(\d+)/.exec(error?.stack)?.[1];
    const cause = error?.toolName ? `tools.${error.toolName} failed: ${error.message}` : show(error);
    ending ??= { threw: line ? `${cause} (line ${line})` : cause };
  };
  /** @param {() => unknown} action */
  const attempt = (action) => Promise.resolve().then(action).catch(fail);

  /** @type {Kit["ask"]} */
  const ask = (name, value) =>
    new Promise((resolve, reject) => {
      unsent.push({ id: ++lastId, name: name.toWellFormed(), arguments: stringify(value) ?? "null" });
      awaited.set(lastId, { resolve, reject });
    });

  class ToolCallError extends Error {
    name = "ToolCallError";
  }
  /** @type {(toolName: string) => (value: unknown) => Promise<unknown>} */
  const toolNamed = (toolName) => (value) =>
    ask(toolName, value ?? {}).catch(({ message }) => {
      throw Object.assign(new ToolCallError(message), { toolName });
    });
  // Any name reaches the pipeline, which knows what to say about a wrong one.
  /** @type {Kit["tools"]} */
  const tools = (names) =>
    new Proxy(Object.fromEntries(names.map((name) => [name, toolNamed(name)])), {
      get: (known, name) =>
        typeof name !== "string" || name in known || name === "then" || name === "toJSON"
          ? Reflect.get(known, name)
          : toolNamed(name),
    });

  /** @param {unknown[]} values */
  const log = (...values) => tell({ log: values.map(show).join(" ") });
  Object.assign(globalThis, {
    ToolCallError,
    console: { log, info: log, warn: log, error: log, debug: log },
    /** @param {Function} action @param {unknown} delay @param {unknown[]} values */
    setTimeout(action, delay, ...values) {
      timers.set(++lastId, { due: Date.now() + (Number(delay) || 0), action: () => action(...values) });
      return lastId;
    },
    /** @param {number} id */
    clearTimeout: (id) => void timers.delete(id),
  });

  attempt(async () => {
    const result = await extend({ main, input, ask, tell, show, tools });
    ending ??= { returned: { json: stringify(result, plain), unawaited: awaited.size } };
  });

  return () => {
    if (awaited.size + timers.size === 0) fail("the program awaits a promise that nothing can settle");
    if (ending) return tell(ending), false;
    let due = Infinity;
    for (const timer of timers.values()) due = Math.min(due, timer.due);
    tell({ waiting: { requests: unsent, timeoutMs: Math.ceil(Math.max(0, due - Date.now())) } });
    unsent = [];
    for (const { id, value, error } of parse(receive())) {
      if (error === undefined) awaited.get(id)?.resolve(value);
      else awaited.get(id)?.reject(new Error(error));
      awaited.delete(id);
    }
    const ripe = [...timers].filter(([, { due }]) => due <= Date.now()).sort((a, b) => a[1].due - b[1].due);
    for (const [id, { action }] of ripe) attempt(() => timers.delete(id) && action());
    return true;
  };
});
