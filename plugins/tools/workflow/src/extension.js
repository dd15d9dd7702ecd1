// What a workflow's script has.
({ main, input, ask, tell, show }) => {
  const listOf = (items, user) => {
    if (!Array.isArray(items)) throw new TypeError(`${user} takes an array`);
    return items;
  };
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
    agent: (prompt, options) => ask("agent", { ...options, prompt }),
    parallel: (jobs) => Promise.all(listOf(jobs, "parallel").map((job) => (typeof job === "function" ? job() : job))),
    pipeline: (items, ...stages) => Promise.all(listOf(items, "pipeline").map(throughStages(stages))),
    phase: (title) => tell({ note: { phase: show(title) } }),
    log: (...values) => tell({ note: { message: values.map(show).join(" ") } }),
  });
  return main();
};
