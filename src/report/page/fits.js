// Observed data, with the model's curves and predictions over it.

/** Beyond this `roughness`, an axis explains little of the curves. */
const ROUGH = 0.5;

const orderOf = (values) => d3.sort(d3.range(values.length), (place) => values[place]);

/** The squared steps of `values` in the order of `by`, over their squared spread: near 0 for a curve, and 2 for noise. */
function roughness(values, by) {
  const steps = d3.pairs(d3.permute(values, orderOf(by)), (before, after) => (after - before) ** 2);
  return d3.mean(steps) / d3.variance(values) || 0;
}

function fitPlot(width, fit, across, showsPrior) {
  const order = orderOf(across.values);
  const sorted = (values) => d3.permute(values, order);
  const [x, values] = [across.values, fit.values].map(sorted);
  const [prior, posterior, bands] = [showsPrior ? fit.prior : [], fit.posterior, fit.bands].map((lists) =>
    lists.map(sorted),
  );
  // The more points there are, the less roughness it takes to make a line a scribble.
  const limit = Math.max(0.05, Math.min(ROUGH, 20 / x.length));
  const isSmooth = (all) => x.length > 2 && d3.mean(all, (curve) => roughness(curve, x)) < limit;
  const isJoined = isSmooth(posterior.length ? posterior : bands);
  const thickness = Math.max(1, Math.min(14, (0.5 * width) / x.length));
  const band = (low, high, colour) =>
    isJoined
      ? Plot.areaY(x, { x, y1: bands[low], y2: bands[high], fill: colour })
      : Plot.ruleX(x, {
          x,
          y1: bands[low],
          y2: bands[high],
          stroke: colour,
          strokeWidth: thickness,
          strokeLinecap: "butt",
        });
  const curves = (all, colour, className) =>
    isSmooth(all)
      ? all.map((curve) =>
          Plot.lineY(curve, { x, stroke: colour, strokeWidth: 0.9, strokeOpacity: 0.45, clip: true, className }),
        )
      : Plot.dot(
          all.slice(0, Math.ceil(3000 / x.length)).flatMap((curve) => d3.zip(x, curve)),
          { r: 1.3, fill: colour, fillOpacity: 0.5, clip: true, className },
        );
  const sheet = new Sheet(width);
  const shape = (all) => (isSmooth(all) ? "line" : "dot");
  const top = sheet.legend([
    ["data", COLOURS.ink, "dot"],
    posterior.length && ["posterior", COLOURS.blue, shape(posterior)],
    prior.length && ["prior", COLOURS.grey, shape(prior)],
    bands.length && ["predictions, 68%", COLOURS.pale, "area"],
    bands.length && ["95%", "#e4eef9", "area"],
  ]);
  const height = Math.min(380, width);
  sheet.chart([0, top, width, height], {
    x: { ...(across.isCount ? countAxis(padded(x), width) : { domain: padded(x, 0.02) }), label: across },
    y: { domain: padded([values, posterior, bands].flat(2), 0.1), label: { name: fit.name } },
    marks: [
      bands.length ? [band(0, 3, "#e4eef9"), band(1, 2, COLOURS.pale)] : null,
      curves(prior, COLOURS.grey, "prior"),
      curves(posterior, COLOURS.blue, "posterior"),
      Plot.dot(values, {
        x,
        y: values,
        r: x.length > 150 ? 1.5 : 3,
        fill: COLOURS.ink,
        stroke: x.length > 150 ? null : "white",
        strokeWidth: 0.7,
        className: "data",
      }),
    ],
  });
  return sheet.finish(top + height);
}

function countAxis(domain, width) {
  const { scale } = axis(domain, width - 60);
  return { scale: { domain, ticks: scale.ticks.filter(Number.isInteger), tickFormat: "d" } };
}

function fitFigure(packed, place) {
  const [prior, posterior, bands] = [packed.prior, packed.posterior, packed.bands].map((lists) => lists.map(unpack));
  const fit = { ...packed, values: unpack(packed.values), prior, posterior, bands };
  const typical = d3.transpose(posterior.length ? posterior : bands).map((own) => d3.mean(own));
  const given = [
    ...fit.covariates.map(([name, values]) => ({ name, values: unpack(values) })),
    { name: "element", values: fit.elements, isCount: true },
  ];
  const options = [
    ...given,
    ...(d3.variance(typical) > 0
      ? [{ name: posterior.length ? "fitted value" : "middle of the predictions", values: typical }]
      : []),
  ];
  options.forEach(
    (option) =>
      (option.roughness = d3.mean(posterior.length ? posterior.slice(0, 6) : [typical], (curve) =>
        roughness(curve, option.values),
      )),
  );
  // Of axes that are equally smooth, the first wins.
  const smoothest = d3.least(given, (option) => option.roughness);
  const best =
    [smoothest, typical.length > 50 && options.at(-1)].find((option) => option.roughness < ROUGH) ?? given.at(-1);
  const [label, select] = menu(
    "Against",
    options.map((option) => option.name),
    options.indexOf(best),
    () => made.redraw(),
  );
  const showsPrior = element("input", { type: "checkbox", checked: true, onchange: () => made.redraw() });
  const caption = [
    posterior.length > 0 &&
      "Each curve or small dot is the centre of the data's distribution, for one draw of the parameters. ",
    bands.length > 0 && "The shading is where the posterior expects new data. ",
    fit.total > fit.elements.length &&
      `${count(fit.elements.length)} of ${count(fit.total)} points are shown, chosen at random.`,
  ];
  const made = figure(`data-${place + 1}`, caption, (width) =>
    fitPlot(width, fit, options[select.selectedIndex], showsPrior.checked),
  );
  return [
    element("h3", {}, element("code", {}, fit.name), `, line ${fit.line}`),
    controls(label, prior.length > 0 && element("label", {}, showsPrior, " Show the prior")),
    made,
  ];
}

function fitsSection({ fits, observations }) {
  const remark =
    observations > fits.length &&
    aside(`${fits.length} of the model's ${count(observations)} observed statements are shown.`);
  return section("fits", "Data and model", fits.map(fitFigure), remark);
}
