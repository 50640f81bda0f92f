// The words and the numbers: the verdict, the summary table, and what ran.

function verdict({ trusted, warnings, notes }) {
  const [className, word, rest] = !trusted
    ? ["failed", "Not trusted.", "A check failed, so these results may be wrong. Here is why, and what to change:"]
    : warnings.length > 0
      ? ["warned", "Trusted,", "but read the warnings:"]
      : ["passed", "Trusted.", "Every check passed."];
  return [
    element(
      "div",
      { id: "verdict", className: `verdict ${className}` },
      element("strong", {}, word),
      " ",
      rest,
      bullets(warnings),
    ),
    element("div", { className: "faint" }, bullets(notes)),
  ];
}

function summarySection(data, choice) {
  const evidence = ([value, how]) =>
    element(
      "p",
      { className: "evidence" },
      element("strong", {}, `ln Z = ${value}`),
      " ",
      element("span", { className: "faint" }, `(${how})`),
    );
  const made = table(data.table);
  const rows = [...made.querySelector("tbody").rows];
  // Thousands of labels would take seconds to typeset, so each waits until it is seen.
  const watcher = new IntersectionObserver((entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      watcher.unobserve(target);
      target.cells[0].append(mathematics(data.tex[target.sectionRowIndex]) ?? "");
    }
  });
  rows
    .filter((_, index) => data.labelled.includes(choice.names[index].split("[")[0]))
    .forEach((row) => watcher.observe(row));
  const filter = element("input", { type: "search", placeholder: "Filter by name", ariaLabel: "Filter by name" });
  filter.oninput = () =>
    rows.forEach((row, index) => (row.hidden = !choice.names[index].includes(filter.value.trim())));
  return section(
    "summary",
    "Summary",
    data.evidences.map(evidence),
    rows.length > 12 && controls(filter, element("span", { className: "faint" }, `${count(rows.length)} rows`)),
    made,
    aside(
      "mcse is the scatter of the mean that other seeds would show, and ess is how many independent draws the run is worth.",
      data.summary.rhat_kind && " rhat is near 1 where the chains agree.",
    ),
  );
}

/** A value of the summary as a line of text. */
function inWords(value) {
  if (typeof value === "number") return Number.isInteger(value) ? count(value) : d3.format(".4~g")(value);
  if (Array.isArray(value)) return value.map(inWords).join(", ");
  if (typeof value !== "object") return String(value);
  const given = Object.entries(value).filter(([, own]) => own !== null && own.length !== 0);
  const part = ([key, own]) =>
    `${key.replaceAll("_", " ")} ${typeof own === "object" ? `(${inWords(own)})` : inWords(own)}`;
  return given.map(part).join("; ");
}

function runSection(data) {
  const { summary } = data;
  const keys = [
    "nested",
    "mcmc",
    "gradient",
    "pathfinder",
    "tempering",
    "moves",
    "acceptance",
    "evaluations",
    "gradients",
    "solver_doublings",
    "seconds",
  ];
  return section(
    "run",
    "Model and settings",
    element("pre", {}, data.source),
    data.has_closure &&
      aside("The likelihood also has a function from the program that ran the model, which is not in this text."),
    facts([
      ...data.overrides.map(([kind, name, values]) => [`--${kind} ${name}`, values.join(", ")]),
      ["sampler", summary.sampler],
      [summary.merged ? "merged from seeds" : "seed", data.seeds.join(", ")],
      ["device", `${summary.device.name}, in ${summary.precision}`],
      ["version", `manychain ${summary.version}`],
      ...keys.filter((key) => summary[key]).map((key) => [key.replaceAll("_", " "), inWords(summary[key])]),
    ]),
  );
}
