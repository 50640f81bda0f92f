// The corner plot: the posterior over the prior, or under a flow's draws.

const SHARES = [0.95, 0.68];
/** The most points of the prior or a flow in one panel. */
const DOTS = 500;

const regionsFound = new Map();

function posteriorRegions(x, y) {
  const key = JSON.stringify([x.name, y.name]);
  if (!regionsFound.has(key)) regionsFound.set(key, credibleRegions(x.draws.posterior, y.draws.posterior, SHARES));
  return regionsFound.get(key);
}

function dots(x, y, kind, style) {
  const isInside = (value, { domain }) => value >= domain[0] && value <= domain[1];
  const inView = d3.zip(x.draws[kind], y.draws[kind]).filter(([across, up]) => isInside(across, x) && isInside(up, y));
  return Plot.dot(inView.slice(0, DOTS), { ...style, className: kind });
}

function pairMarks(x, y) {
  const regions = posteriorRegions(x, y);
  const area = Math.abs(
    d3.sum(regions[0]?.coordinates.flat() ?? [], (ring) =>
      d3.polygonArea(ring.map(([across, up]) => [across - x.domain[0], up - y.domain[0]])),
    ),
  );
  // Specks would be lost among the prior's points.
  const strokeWidth = area < 0.01 * (x.domain[1] - x.domain[0]) * (y.domain[1] - y.domain[0]) ? 2.5 : 0.8;
  const region = (own, place) =>
    Plot.geo([own], {
      fill: [COLOURS.pale, COLOURS.mid][place],
      stroke: COLOURS.blue,
      strokeWidth,
      clip: true,
      className: "region",
    });
  return [
    x.draws.prior && dots(x, y, "prior", { r: 1.1, fill: COLOURS.grey, fillOpacity: 0.5 }),
    // Two columns of which one is constant, or a few draws, have no regions.
    regions.length ? regions.map(region) : dots(x, y, "posterior", { r: 1.3, fill: COLOURS.blue }),
    x.draws.flow && dots(x, y, "flow", { r: 1.1, fill: COLOURS.orange, fillOpacity: 0.8 }),
    x.draws.divergent && dots(x, y, "divergent", { r: 2, fill: COLOURS.red, fillOpacity: 0.8 }),
  ];
}

/** The part of the prior that is in view, in as many bars as its draws there can fill. */
function priorMarks(prior, domain) {
  const range = [Math.max(domain[0], prior.range[0]), Math.min(domain[1], prior.range[1])];
  const inView = prior.filter((value) => value >= range[0] && value <= range[1]).length;
  const bins = [17, 5].find((own) => inView >= 100 * own) ?? 1;
  return inView > 0 ? histogramMarks(prior, bins, COLOURS.grey, "#eceef0", range) : null;
}

function marginalMarks({ domain, draws: { prior, posterior, flow, divergent } }) {
  // Both divide the 255 cells of coarse draws evenly.
  const bins = posterior.length >= 3000 ? 51 : 17;
  return [
    prior && priorMarks(prior, domain),
    histogramMarks(posterior, bins, COLOURS.blue, COLOURS.pale),
    flow && histogramMarks(flow, bins, COLOURS.orange, "none"),
    divergent && Plot.ruleX(divergent, { y1: 0, y2: 0.07, stroke: COLOURS.red, strokeOpacity: 0.6 }),
  ];
}

/** `layers` are the kinds of draws to show, and the axes span those of `spanned`. */
function corner(width, chosen, layers, spanned) {
  const columns = chosen.filter((column) => column.posterior);
  if (columns.length === 0) return null;
  const largest = columns.length === 1 ? 420 : 230;
  const roughly = Math.min(largest, (width - 80) / columns.length);
  for (const column of columns) {
    column.draws = Object.fromEntries(
      layers.filter((kind) => column[kind]).map((kind) => [kind, unpack(column[kind])]),
    );
    column.domain = d3.extent(spanned.flatMap((kind) => column.draws[kind]?.range ?? []).filter(Number.isFinite));
    column.axis = axis(column.domain, roughly, 45);
    // A tick at the very end would run into the next panel's first.
    const { ticks } = column.axis.scale;
    if (ticks.length > 2 && ticks.at(-1) > d3.interpolateNumber(...column.domain)(1 - 8 / roughly)) ticks.pop();
  }
  const [gap, ticks] = [6, d3.max(columns, (column) => column.axis.room)];
  const [left, below] = [ticks + 28, 0.72 * ticks + 40];
  const side = Math.min(largest, (width - left - 4) / columns.length);
  const sheet = new Sheet(Math.max(left + side * columns.length + 4, Math.min(width, 440)));
  const { prior, flow, divergent } = columns[0].draws;
  const top = sheet.legend([
    ["posterior, 68%", COLOURS.mid, "area"],
    ["95%", COLOURS.pale, "area"],
    prior && ["prior", COLOURS.grey, "dot"],
    flow && ["flow", COLOURS.orange, "dot"],
    divergent && ["divergence", COLOURS.red, "dot"],
  ]);
  const bottom = top + side * columns.length;
  columns.forEach((y, row) => {
    columns.slice(0, row + 1).forEach((x, column) => {
      sheet.panel([left + side * column, top + side * row + gap, side - gap, side - gap], {
        x: { ...x.axis.scale, tickRotate: -45, axis: row === columns.length - 1 ? "bottom" : null },
        y: x === y ? { domain: [0, 1.08], axis: null } : { ...y.axis.scale, axis: column === 0 ? "left" : null },
        marks: x === y ? marginalMarks(x) : pairMarks(x, y),
      });
    });
    sheet.label(y, left + side * (row + 0.5) - gap / 2, bottom + below - 15, side - gap);
    if (row > 0) sheet.label(y, 12, top + side * (row + 0.5) + gap / 2, side - gap, -90);
  });
  return sheet.finish(bottom + below);
}

function cornerSection(data, choice) {
  const [zoom, select] = menu("Axes span", ["the posterior", "the prior"], 0, () => made.redraw());
  const spanned = () => ["posterior", "divergent", select.selectedIndex && "prior"];
  const made = choice.figure(
    "corner",
    "The regions hold 68% and 95% of the posterior. Each histogram is scaled to its own tallest bar.",
    (width) => corner(width, choice.columns, ["prior", "posterior", "divergent"], spanned()),
  );
  const remark = choice.follow("div", () => {
    const held = (kind) => d3.min(choice.columns, (column) => column[kind] && unpack(column[kind]).length) ?? 0;
    const divergences = data.summary.gradient?.divergences;
    return aside(
      held("posterior") > 0
        ? `From ${count(held("posterior"))} equally weighted draws. `
        : "Add a parameter to see its posterior. ",
      divergences > 0 && `${count(held("divergent"))} of the run's ${count(divergences)} divergences are marked. `,
      data.prior_fault && sentence(`the prior is not shown: ${data.prior_fault}`),
    );
  });
  return section(
    "posterior",
    "Posterior",
    !data.prior_fault && controls(zoom),
    made,
    remark,
    choice.lacking("posterior", "draws"),
  );
}

function flowSection(data, choice) {
  const layers = ["posterior", "flow"];
  const caption = "A good flow puts 68% of its draws in the inner region, and 95% in the outer one.";
  const made = choice.figure("flow", caption, (width) => corner(width, choice.columns, layers, layers));
  return section("surrogate", "Flow", bullets(data.flow_warnings), made);
}
