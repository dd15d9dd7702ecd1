// What a run-time plugin has. Its code runs afresh for each call, and once with no call to learn its tools.
/** @satisfies {Extension} */
(async ({ main, input: { call, state, uses }, tools }) => {
  /** @type {any[]} */
  const offered = [];
  const plugin = {
    state,
    /** @param {any} definition */
    tool(definition) {
      if (typeof definition?.run !== "function") throw new TypeError("plugin.tool needs a function named run");
      offered.push(definition);
    },
  };
  Object.assign(globalThis, { plugin });
  await main();
  if (!call) return offered.map(({ name, description, parameters }) => ({ name, description, parameters }));

  // Only now, so that merely loading the code does nothing.
  Object.assign(globalThis, { tools: tools(uses) });
  const tool = offered.find(({ name }) => name === call.name);
  if (!tool) throw new Error(`the plugin no longer defines ${call.name}`);
  return { value: await tool.run(call.arguments), state: plugin.state };
});
