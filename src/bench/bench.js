// A bench's page: for each kind of run, its time against its size on both devices.

/** Plot's own logarithmic scale leaves some of the given ticks without a label. */
function logarithmic(domain, ticks, label) {
  return {
    transform: Math.log,
    domain: domain.map(Math.log),
    ticks: ticks.map(Math.log),
    tickFormat: (_, place) => label(ticks[place]),
  };
}

function timesPlot(width, { unit, cases, crossover }, gpuName) {
  const sides = [
    ["cpu", "CPU", COLOURS.blue],
    ["gpu", gpuName, COLOURS.orange],
  ]
    .map(([key, name, colour]) => ({
      name,
      colour,
      timed: cases.filter((one) => one[key]).map((one) => ({ x: one.size, ...one[key] })),
    }))
    .filter(({ timed }) => timed.length > 0);
  if (sides.length === 0) return null;
  const sheet = new Sheet(Math.min(width, 760));
  const top = sheet.legend([
    ...sides.map(({ name, colour }) => [name, colour, "line"]),
    crossover && ["crossover", COLOURS.red, "line"],
  ]);
  const all = sides.flatMap(({ timed }) => timed);
  const [least, most] = d3.extent(
    all.flatMap(({ seconds, startup }) => [seconds, Math.max(startup, 1e-6)]),
    Math.log10,
  );
  const decades = d3.range(Math.floor(least), Math.floor(most + 0.1) + 2).map((power) => Number(`1e${power}`));
  const sizes = cases.map((one) => one.size);
  const sizeLabel = (size) => (size % 1024 === 0 && width < 500 ? `${size / 1024}Ki` : count(size));
  const marks = sides.map(({ timed, colour }) => [
    Plot.line(timed, { x: "x", y: "startup", stroke: colour, strokeDasharray: "4 3", strokeWidth: 1 }),
    Plot.line(timed, { x: "x", y: "seconds", stroke: colour, strokeWidth: 2 }),
    Plot.dot(timed, {
      x: "x",
      y: "seconds",
      r: 4,
      stroke: colour,
      fill: ({ estimated }) => (estimated ? "white" : colour),
      className: "time",
    }),
  ]);
  sheet.chart([0, top, sheet.width, 340], {
    x: { scale: logarithmic([sizes[0] / 1.5, sizes.at(-1) * 1.5], sizes, sizeLabel), label: { name: unit } },
    y: { scale: logarithmic(d3.extent(decades), decades, String), room: 50, label: { name: "seconds" } },
    marks: [
      Plot.ruleY(decades, { stroke: "#e6e8eb" }),
      crossover && Plot.ruleX([crossover], { stroke: COLOURS.red, className: "crossover" }),
      marks,
    ],
  });
  return sheet.finish(top + 340);
}

function main({ results, setting, tables, findings }) {
  document.title = `${results.model}: a manychain bench`;
  const caption =
    "Solid lines are whole runs, and dashed ones their start-up. Open points are estimates. Lower is faster.";
  const gpuName = results.gpu?.software ? "software driver" : "GPU";
  const part = (series, place) => {
    const name = series.unit.replace(" ", "-");
    const plot = figure(name, caption, (width) => timesPlot(width, series, gpuName));
    return section(
      `by-${name}`,
      `By the number of ${series.unit}`,
      aside(sentence(series.work)),
      bullets(findings[place]),
      plot,
      table(tables[place]),
    );
  };
  return [
    element("h1", {}, results.model),
    bullets(setting),
    results.series.map(part),
    aside(`manychain ${results.version}`),
  ];
}
