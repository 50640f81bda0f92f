// Credible regions of two columns. They are found here, since a page cannot hold them for every pair.

const GRID = 170;
/** The grid has a mirror image this wide on each side, so that the density does not fall at a prior's bound. */
const MIRROR = 45;
/** Smoothing is halved while that raises the held-out log density of the mean draw by this much. */
const WORTHWHILE_GAIN = 0.03;
/** Beyond this correlation the grid is sheared along the ridge. */
const RIDGE = 0.9;

/** Draws counted on a grid over the unit square. */
class Counts {
  constructor(points) {
    this.side = GRID + 2 * MIRROR;
    this.counts = new Float32Array(this.side ** 2);
    const images = (unit) => {
      const cell = Math.min(GRID - 1, Math.floor(unit * GRID));
      return [cell, -1 - cell, 2 * GRID - 1 - cell]
        .map((image) => image + MIRROR)
        .filter((image) => image >= 0 && image < this.side);
    };
    this.cells = points.map(([x, y]) => {
      const [columns, rows] = [images(x), images(y)];
      for (const row of rows) for (const column of columns) this.counts[row * this.side + column] += 1;
      return rows[0] * this.side + columns[0];
    });
    const copies = d3.rollup(
      points,
      (same) => same.length,
      ([x, y]) => x + Math.PI * y,
    );
    this.copies = points.map(([x, y]) => copies.get(x + Math.PI * y));
  }

  /** Smooths by these sds, in cells. `heldOut` is the density at each draw without that draw and its copies. */
  smoothed(widths) {
    // Three passes of a box of radius r have the variance r (r + 1).
    const radii = widths.map((width) => Math.min(MIRROR / 3, Math.sqrt(0.25 + width ** 2) - 0.5));
    const density = d3.blur2({ data: this.counts.slice(), width: this.side }, ...radii).data;
    const peak = (radius) =>
      d3.blur(
        d3.range(this.side).map((cell) => Number(cell === 2 * MIRROR)),
        radius,
      )[2 * MIRROR];
    const own = peak(radii[0]) * peak(radii[1]);
    const heldOut = this.cells.map((cell, draw) => Math.max(0, density[cell] - own * this.copies[draw]));
    const floor = (0.01 * heldOut.length) / GRID ** 2;
    return { widths, density, heldOut, own, score: d3.mean(heldOut, (value) => Math.log(value + floor)) };
  }

  /** Starts from Scott's rule, which suits one round mode, and sharpens for narrow modes and thin ridges. */
  bestSmoothed(sds) {
    let best = this.smoothed(sds.map((sd) => Math.max(0.5, GRID * sd * this.cells.length ** (-1 / 6))));
    for (;;) {
      const [x, y] = best.widths;
      const sharper = [
        [x / 2, y / 2],
        [x / 2, y],
        [x, y / 2],
      ].filter((widths) => Math.min(...widths) >= 0.5);
      const next = d3.greatest(
        sharper.map((widths) => this.smoothed(widths)),
        (tried) => tried.score,
      );
      if (!(next?.score > best.score + WORTHWHILE_GAIN)) return best;
      best = next;
    }
  }
}

/**
 * For each share, the region of highest density that holds that share of the draws, as a GeoJSON MultiPolygon.
 * Its level is a quantile of the density at the draws (Hyndman 1996), so smoothing does not change what it holds.
 */
function credibleRegions(xs, ys, shares) {
  const unit = (value, [low, high]) => (value - low) / (high - low);
  const all = d3.zip(xs, ys).map(([x, y]) => [unit(x, xs.range), unit(y, ys.range)]);
  let points = all.filter(([x, y]) => !Number.isNaN(x + y));
  const along = (side) => points.map((point) => point[side]);
  const [[meanX, sdX], [meanY, sdY]] = [0, 1].map((side) => [d3.mean(along(side)), d3.deviation(along(side))]);
  if (points.length < 20 || !(sdX * sdY > 0)) return [];

  const correlation = d3.mean(points, ([x, y]) => (x - meanX) * (y - meanY)) / (sdX * sdY);
  const slope = Math.abs(correlation) > RIDGE ? (correlation * sdY) / sdX : 0;
  const across = slope
    ? padded(
        points.map(([x, y]) => y - slope * x),
        0.1,
      )
    : [0, 1];
  points = points.map(([x, y]) => [x, unit(y - slope * x, across)]);

  const counts = new Counts(points);
  const { density, heldOut, own } = counts.bestSmoothed([sdX, d3.deviation(along(1))]);
  const inner = d3.cross(
    d3.range(GRID),
    d3.range(GRID),
    (row, column) => density[(row + MIRROR) * counts.side + column + MIRROR],
  );
  const falling = Float64Array.from(heldOut).sort().reverse();
  const place = ([column, row]) => {
    const x = column / GRID;
    return [
      d3.interpolateNumber(...xs.range)(x),
      d3.interpolateNumber(...ys.range)(d3.interpolateNumber(...across)(row / GRID) + slope * x),
    ];
  };
  return shares.map((share) => {
    // Draws outside the plot count as outside the region.
    const level = Math.max(falling[Math.min(falling.length - 1, Math.floor(share * all.length))], own / 10);
    const { coordinates } = d3.contours().size([GRID, GRID]).contour(inner, level);
    return { type: "MultiPolygon", coordinates: coordinates.map((polygon) => polygon.map((ring) => ring.map(place))) };
  });
}

/** The outline of a histogram, with its tallest bar at 1. @returns {number[][]} */
function histogram(values, bins, [low, high]) {
  const counts = new Array(bins).fill(0);
  for (const value of values)
    if (value >= low && value <= high)
      counts[Math.min(bins - 1, Math.floor(((value - low) / (high - low)) * bins) || 0)] += 1;
  const [tallest, edge] = [d3.max(counts) || 1, (bin) => low + ((high - low) * bin) / bins];
  return [
    [low, 0],
    ...counts.flatMap((own, bin) => [
      [edge(bin), own / tallest],
      [edge(bin + 1), own / tallest],
    ]),
    [high, 0],
  ];
}

function histogramMarks(values, bins, stroke, fill, range = values.range) {
  return Plot.line(histogram(values, bins, range), { stroke, fill, fillOpacity: 0.7, strokeWidth: 1.2, clip: true });
}
