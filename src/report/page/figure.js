// Figures: Observable Plot's panels and MathJax's labels on one SVG sheet, which can be saved as it is.

const COLOURS = {
  ink: "#1c2430",
  blue: "#1f5fa8",
  mid: "#5b95d3",
  pale: "#c3daf2",
  grey: "#9aa1ab",
  orange: "#d9730d",
  red: "#d0202a",
};
const FONT = 11;
/** About the width of a digit. */
const DIGIT = 0.64 * FONT;
const PNG_SCALE = 3;

/** @typedef {{name: string, tex?: string}} Label */

const typeset = new Map();

/** TeX as glyph outlines, or null if it is not sound. @returns {?SVGSVGElement} */
function mathematics(tex) {
  if (!typeset.has(tex)) {
    let drawn = null;
    try {
      drawn = MathJax.tex2svg(tex, { display: false }).querySelector("svg");
    } catch {
      // The label's name stands in for it.
    }
    typeset.set(tex, drawn?.querySelector("a, [data-mjx-error]") ? null : drawn);
  }
  return typeset.get(tex)?.cloneNode(true) ?? null;
}

/** Ticks for a linear axis of this many pixels, with the shortest labels that tell them apart. */
function axis(domain, pixels, spacing = 70) {
  const wanted = Math.max(2.5, pixels / spacing);
  const ticks = d3.ticks(...domain, wanted);
  const [step, size] = [Math.abs(d3.tickStep(...domain, wanted)), d3.max(domain, Math.abs)];
  const forms = [`.${d3.precisionFixed(step)}f`, `.${Math.max(0, d3.precisionRound(step, size + step) - 1)}~e`].map(
    (form) => d3.format(form),
  );
  const longest = (form) => d3.max(ticks, (tick) => form(tick).length) ?? 1;
  const form = longest(forms[0]) <= Math.max(7, longest(forms[1])) ? forms[0] : forms[1];
  return {
    scale: { domain, ticks, tickFormat: (tick) => (tick === 0 ? "0" : form(tick)) },
    room: longest(form) * DIGIT + 8,
  };
}

/** The range of the finite values, a little widened. */
function padded(values, share = 0.04) {
  const [low = 0, high = 1] = d3.extent(values, (value) => (Number.isFinite(value) ? value : undefined));
  const margin = high - low > 1e-13 * Math.abs(high) ? share * (high - low) : Math.abs(low) / 10 || 1;
  return [low - margin, high + margin];
}

class Sheet {
  constructor(width) {
    this.width = width;
    this.svg = d3.create("svg").attr("font-family", "Helvetica, Arial, sans-serif").attr("font-size", FONT);
    this.svg.attr("color", COLOURS.ink).attr("fill", COLOURS.ink);
    this.svg.append("rect").attr("width", "100%").attr("height", "100%").attr("fill", "white");
  }

  /** A plot whose frame fills the box. Its ticks stand outside. */
  panel([left, top, width, height], { x, y, marks, frame = true }) {
    const plain = { label: null, tickSize: 3 };
    const edge = frame ? Plot.frame({ stroke: COLOURS.grey }) : null;
    const plot = Plot.plot({
      width,
      height,
      margin: 0,
      clip: false,
      x: { ...plain, ...x },
      y: { ...plain, ...y },
      marks: [marks, edge],
    });
    plot.querySelector("style").remove();
    const group = this.svg.append("g").attr("transform", `translate(${left},${top})`).attr("text-anchor", "middle");
    group.node().append(...plot.childNodes);
  }

  /** A panel with both axes and their labels, all inside the box. */
  chart([left, top, width, height], { x, y, marks }) {
    const vertical = y.scale ? y : axis(y.domain, height - 50, 50);
    const before = Math.max(y.room ?? 0, vertical.room) + 26;
    const box = [left + before, top + 6, width - before - 16, height - 52];
    const horizontal = x.scale ? x : axis(x.domain, box[2], Math.max(70, 1.7 * axis(x.domain, box[2]).room));
    this.panel(box, { x: horizontal.scale, y: vertical.scale, marks });
    this.label(x.label, box[0] + box[2] / 2, top + height - 14, box[2]);
    this.label(y.label, left + 11, box[1] + box[3] / 2, box[3], -90);
  }

  text(words, x, y) {
    return this.svg.append("text").attr("x", x).attr("y", y).attr("dy", "0.35em").text(words);
  }

  /** Centred on a point, and shrunk to fit `room`. @param {Label} label */
  label({ name, tex }, x, y, room, angle = 0) {
    const group = this.svg
      .append("g")
      .attr("class", "label")
      .attr("transform", `translate(${x},${y}) rotate(${angle})`);
    group.append("title").text(name);
    const drawn = tex && mathematics(tex);
    if (drawn) {
      const box = drawn.viewBox.baseVal;
      const scale = Math.min(0.016, room / box.width, 26 / box.height);
      const shift = [-box.x - box.width / 2, -box.y - box.height / 2];
      group
        .append("g")
        .attr("transform", `scale(${scale}) translate(${shift})`)
        .node()
        .append(...drawn.childNodes);
    } else {
      const size = Math.min(FONT + 2, (room / name.length / DIGIT) * FONT);
      group.append(() => this.text(name, 0, 0).attr("text-anchor", "middle").attr("font-size", size).node());
    }
  }

  /** Keys of `[words, colour, shape]` across the top. Returns the height that they take. */
  legend(keys) {
    const shapes = { area: "M0-5h16v10H0z", line: "M0-1h16v2H0z", dot: "M5 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0" };
    let [x, y] = [4, 10];
    for (const [words, colour, shape] of keys.filter(Boolean)) {
      const width = 40 + 0.78 * DIGIT * words.length;
      if (x + width > this.width + 10) [x, y] = [4, y + 18];
      this.svg.append("path").attr("d", shapes[shape]).attr("fill", colour).attr("transform", `translate(${x},${y})`);
      this.text(words, x + 21, y);
      x += width;
    }
    return y + 14;
  }

  /** @returns {SVGSVGElement} */
  finish(height) {
    const size = [this.width, height].map(Math.ceil);
    return this.svg
      .attr("width", size[0])
      .attr("height", size[1])
      .attr("viewBox", `0 0 ${size.join(" ")}`)
      .node();
  }
}

async function save(svg, name, kind) {
  let file = new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" });
  if (kind === "png") {
    const image = element("img", { src: URL.createObjectURL(file) });
    await image.decode();
    const canvas = element("canvas", { width: PNG_SCALE * image.width, height: PNG_SCALE * image.height });
    canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
    URL.revokeObjectURL(image.src);
    file = await new Promise((resolve) => canvas.toBlob(resolve));
  }
  element("a", { href: URL.createObjectURL(file), download: `${name}.${kind}` }).click();
}

function pageWidth() {
  return Math.max(280, document.querySelector("main").clientWidth - 32);
}

/** `draw` makes a sheet for a width, or nothing. The figure calls it again at `redraw()`. */
function figure(name, caption, draw) {
  const canvas = element("div", { className: "canvas", role: "img", ariaLabel: name });
  const button = (kind) =>
    element("button", { onclick: () => save(canvas.firstChild, name, kind) }, `Save ${kind.toUpperCase()}`);
  const made = element(
    "figure",
    { id: name },
    canvas,
    element("figcaption", {}, element("p", {}, caption), button("svg"), button("png")),
  );
  made.redraw = () => {
    const sheet = draw(pageWidth());
    made.hidden = !sheet;
    canvas.replaceChildren(sheet || "");
  };
  made.redraw();
  return made;
}
