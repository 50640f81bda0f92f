// Traces and ranks of chains, from what chains.rs keeps of them.

const CHAIN_COLOURS = ["#1f5fa8", "#d9730d", "#23803f", "#c0271d", "#7d55b8", "#8a5a44", "#d45fb0", "#0f9aa8"];
const ROW_HEIGHT = 190;

function traceMarks({ lines, line_count, bands, stride }, thin) {
  const x = (_, step) => (step * stride + 1) * thin;
  const quantiles = bands ? split(unpack(bands), 5) : [];
  const band = (low, high, fill) => Plot.areaY(quantiles[low], { x, y1: quantiles[low], y2: quantiles[high], fill });
  const colours = bands ? [COLOURS.orange, COLOURS.ink, CHAIN_COLOURS[2]] : CHAIN_COLOURS;
  const chains = split(unpack(lines), line_count);
  const line = (chain, place) =>
    Plot.lineY(chain, {
      x,
      stroke: colours[place],
      strokeWidth: 0.7,
      strokeOpacity: 0.75,
      marker: chain.length < 20 ? "dot" : null,
    });
  return {
    marks: [
      bands && [band(0, 4, COLOURS.pale), band(1, 3, COLOURS.mid)],
      chains.map(line),
      bands && Plot.lineY(quantiles[2], { x, stroke: COLOURS.blue, strokeWidth: 2 }),
    ],
    steps: padded([thin, x(null, chains[0].length - 1)], 0),
    domain: padded([...chains, ...quantiles].flat()),
  };
}

function traces(width, columns, thin) {
  if (columns.length === 0) return null;
  const sheet = new Sheet(width);
  const { bands, line_count } = columns[0].mixing;
  const pooled = [
    ["median", COLOURS.blue, "line"],
    ["50% of chains", COLOURS.mid, "area"],
    ["90%", COLOURS.pale, "area"],
    ["lowest chain", COLOURS.orange, "line"],
    ["middle chain", COLOURS.ink, "line"],
    ["highest chain", CHAIN_COLOURS[2], "line"],
  ];
  const top = sheet.legend(
    bands ? pooled : d3.range(line_count).map((chain) => [`chain ${chain}`, CHAIN_COLOURS[chain], "line"]),
  );
  const drawn = columns.map((column) => traceMarks(column.mixing, thin));
  const room = d3.max(drawn, ({ domain }) => axis(domain, ROW_HEIGHT - 50, 50).room);
  return tile(sheet, top, columns, 440, (box, column, place) => {
    const { marks, steps, domain } = drawn[place];
    sheet.chart(box, { x: { domain: steps, label: { name: "draw" } }, y: { domain, room, label: column }, marks });
  });
}

/** Lays out a box for each column, as many across as are `narrowest` wide, and finishes the sheet. */
function tile(sheet, top, columns, narrowest, fill) {
  const across = Math.max(1, Math.min(columns.length, Math.floor(sheet.width / narrowest)));
  const width = sheet.width / across;
  columns.forEach((column, place) =>
    fill([width * (place % across), top + ROW_HEIGHT * Math.floor(place / across), width, ROW_HEIGHT], column, place),
  );
  return sheet.finish(top + ROW_HEIGHT * Math.ceil(columns.length / across));
}

function ranks(width, columns) {
  if (columns.length === 0) return null;
  const sheet = new Sheet(Math.min(width, 330 * columns.length));
  return tile(sheet, 0, columns, 290, (box, column) => {
    const { ranks, rank_rows, bands } = column.mixing;
    const rows = split(unpack(ranks), rank_rows);
    const bins = rows[0].length;
    const scale = 0.92 / Math.max(1.4 / bins, d3.max(rows.flat()));
    const bars = rows.flatMap((shares, row) => shares.map((share, bin) => ({ row, bin, top: row + share * scale })));
    const fill = ({ row }) => (bands ? COLOURS.mid : CHAIN_COLOURS[row]);
    const marks = [
      Plot.rect(bars, {
        x1: ({ bin }) => bin / bins,
        x2: ({ bin }) => (bin + 1) / bins,
        y1: "row",
        y2: "top",
        fill,
        fillOpacity: 0.75,
        insetRight: 0.5,
      }),
      Plot.ruleY(
        rows.map((_, row) => row + scale / bins),
        { stroke: COLOURS.ink, strokeWidth: 0.6, strokeDasharray: "3 2" },
      ),
    ];
    const y = {
      domain: [0, rank_rows],
      ticks: rows.map((_, row) => row + 0.4),
      tickFormat: (tick) => String(Math.floor(tick)),
      tickSize: 0,
    };
    const x = { domain: [0, 1], ticks: [0, 0.5, 1], tickFormat: (tick) => `${100 * tick}%` };
    sheet.chart(box, {
      x: { scale: x, label: { name: `rank of ${column.name}`, tex: `\\textsf{rank of }{${column.tex}}` } },
      y: { scale: y, room: 12, label: { name: bands ? "group of chains" : "chain" } },
      marks,
    });
  });
}

function chainsSection(data, choice) {
  const { chains, thin } = data.summary.mcmc;
  const held = () => choice.columns.filter((column) => column.mixing);
  const isPooled = data.columns.some((column) => column?.mixing?.bands);
  const captions = isPooled
    ? [
        `Traces. The bands span all ${count(chains)} chains at each draw, and should be level. The lines are the chains of the lowest, the middle and the highest mean.`,
        "Ranks. Chains are grouped from low to high by their first third, and the bars count their last third. Chains that forget where they were follow the dashed lines; stuck ones make a diagonal.",
      ]
    : [
        "Traces. The chains should be level, and should overlap.",
        "Ranks among all the draws. Chains that agree follow the dashed lines.",
      ];
  return section(
    "chains",
    "Chains",
    choice.figure("traces", captions[0], (width) => traces(width, held(), thin)),
    choice.figure("ranks", captions[1], (width) => ranks(width, held())),
    choice.lacking("mixing", "traces or ranks"),
  );
}
