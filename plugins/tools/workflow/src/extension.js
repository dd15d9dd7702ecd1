// What a workflow's script has.
/** @satisfies {Extension} */
(({ main, input, ask, tell, show }) => {
  /** @type {(items: unknown, user: string) => unknown[]} */
  const listOf = (items, user) => {
    if (!Array.isArray(items)) throw new TypeError(`${user} takes an array`);
    return items;
  };
  /** @type {(stages: Function[]) => (item: unknown, index: number) => Promise<unknown>} */
  const throughStages = (stages) => async (item, index) => {
    let value = item;
    for (const stage of stages) {
      value = await stage(value, item, index);
      if (value === null) break;
    }
    return value;
  };
  Object.assign(globalThis, {
    args: input,
    /** @param {unknown} prompt @param {object} [options] */
    agent: (prompt, options) => ask("agent", { ...options, prompt }),
    /** @param {unknown} jobs */
    parallel: (jobs) => Promise.all(listOf(jobs, "parallel").map((job) => (typeof job === "function" ? job() : job))),
    /** @param {unknown} items @param {Function[]} stages */
    pipeline: (items, ...stages) => Promise.all(listOf(items, "pipeline").map(throughStages(stages))),
    /** @param {unknown} title */
    phase: (title) => tell({ note: { phase: show(title) } }),
    /** @param {unknown[]} values */
    log: (...values) => tell({ note: { message: values.map(show).join(" ") } }),
  });
  return main();
});
