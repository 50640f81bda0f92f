// A nested run's evidence, its descent, and its live points at a chosen stage.

const LN_X = { name: "ln X", tex: "\\ln X" };
const LN_L = { name: "ln L", tex: "\\ln\\mathcal{L}" };

function evidencePlot(width, { summary, descent }) {
  const sheet = new Sheet(Math.min(width, 640));
  const [simulated, refined] = [unpack(descent.log_evidences), summary.refined_log_evidence];
  const top = sheet.legend([
    ["simulated", COLOURS.pale, "area"],
    ["estimate", COLOURS.blue, "line"],
    refined && ["refined", COLOURS.orange, "line"],
  ]);
  sheet.chart([0, top, sheet.width, 210], {
    x: { domain: padded([...simulated.range, refined?.mean]), label: { name: "ln Z", tex: "\\ln\\mathcal{Z}" } },
    y: { domain: [0, 1.08], label: { name: "share of the peak" } },
    marks: [
      histogramMarks(simulated, 25, COLOURS.mid, COLOURS.pale),
      Plot.ruleX([summary.log_evidence.mean], { stroke: COLOURS.blue, strokeWidth: 2 }),
      refined && Plot.ruleX([refined.mean], { stroke: COLOURS.orange, strokeWidth: 2 }),
    ],
  });
  return sheet.finish(top + 210);
}

function descentPlot(width, { log_volumes: x, log_likelihoods, weights }, stage) {
  const sheet = new Sheet(width);
  const top = sheet.legend([
    ["posterior weight", COLOURS.pale, "area"],
    ["likelihood", COLOURS.orange, "line"],
    ["chosen stage", COLOURS.ink, "line"],
  ]);
  const heaviest = d3.max(weights);
  sheet.chart([0, top, width, 250], {
    x: { domain: [0, x.at(-1) + x[0]], label: LN_X },
    y: { domain: [0, 1.05], label: { name: "share of the peak" } },
    marks: [
      Plot.areaY(
        weights.map((weight) => weight / heaviest),
        { x, fill: COLOURS.pale, stroke: COLOURS.blue },
      ),
      Plot.lineY(log_likelihoods.map(Math.exp), { x, stroke: COLOURS.orange, strokeWidth: 2 }),
      Plot.ruleX([stage.log_volume], { stroke: COLOURS.ink, strokeWidth: 1.5 }),
    ],
  });
  return sheet.finish(top + 250);
}

/** Each of `pair` has the packed live points of every stage. */
function livePlot(width, pair, step, follows) {
  const sheet = new Sheet(Math.min(width, 640));
  const top = sheet.legend([
    ["live points", COLOURS.blue, "dot"],
    ["at the start", COLOURS.grey, "dot"],
  ]);
  const at = (stage) => pair.map((column) => unpack(column.live[stage]));
  const [first, now, last] = [0, step, pair[0].live.length - 1].map(at);
  const [x, y] = pair.map((label, side) => ({
    label,
    domain: padded(follows ? now[side] : [first, now, last].flatMap((own) => own[side])),
  }));
  const height = Math.min(440, sheet.width);
  const marks = [
    Plot.dot(d3.zip(...first), { r: 1.6, fill: COLOURS.grey, fillOpacity: 0.5, clip: true }),
    Plot.dot(d3.zip(...now), { r: 1.8, fill: COLOURS.blue, fillOpacity: 0.8, className: "live" }),
  ];
  sheet.chart([0, top, sheet.width, height], { x, y, marks });
  return sheet.finish(top + height);
}

function nestedSection(data, choice) {
  const { stages } = data.descent;
  const start = Math.max(
    0,
    stages.findIndex((stage) => stage.remaining < 0.95),
  );
  const slider = element("input", { type: "range", min: 0, max: stages.length - 1, value: start, ariaLabel: "Stage" });
  const follow = element("input", { type: "checkbox" });
  const reading = element("output", { className: "faint" });
  const stage = () => stages[slider.value];
  const options = () => [
    ...choice.columns.filter((column) => column.live),
    { ...LN_L, live: stages.map((own) => own.log_likelihoods) },
  ];
  let selects;
  const axes = choice.follow("span", () => {
    const names = options().map((column) => column.name);
    const menus = ["Across", "Up"].map((label, side) =>
      menu(label, names, Math.min(side, names.length - 1), () => live.redraw()),
    );
    selects = menus.map(([, select]) => select);
    return menus.map(([label]) => label);
  });
  axes.style.display = "contents";
  const descent = figure(
    "descent",
    "The run moves to the right, into an ever smaller share X of the prior. The weight should rise and fall again before it ends.",
    (width) => descentPlot(width, data.descent, stage()),
  );
  const live = choice.figure("live", "A random sample of the live points at the chosen stage.", (width) =>
    livePlot(
      width,
      selects.map((select) => options()[select.selectedIndex]),
      slider.valueAsNumber,
      follow.checked,
    ),
  );
  const describe = () => {
    const { log_volume, level, live, remaining } = stage();
    const contour = level === null ? "L = 0" : `ln L = ${d3.format(".6~g")(level)}`;
    reading.value = `At ln X = ${d3.format(".1f")(log_volume)} the contour ${contour} holds ${count(live)} live points and ${d3.format(".0%")(remaining)} of the posterior.`;
  };
  slider.oninput = () => [describe, descent.redraw, live.redraw].forEach((update) => update());
  follow.onchange = live.redraw;
  describe();
  return section(
    "nested",
    "Nested sampling",
    figure("evidence", "The evidence under simulated prior volumes, whose scatter is its error.", (width) =>
      evidencePlot(width, data),
    ),
    descent,
    controls("Stage", slider),
    reading,
    controls(axes, element("label", {}, follow, " Zoom in on them")),
    live,
    choice.lacking("live", "live points"),
  );
}
