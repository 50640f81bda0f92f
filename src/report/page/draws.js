// The numbers that packed.rs packs, and the user's choice among the columns.

/** Each value is the middle of its cell, or NaN outside `range`. @returns {number[] & {range: number[]}} */
function unpack(base64) {
  const view = new DataView(bytesOf(base64).buffer);
  const [low, high, grain] = [view.getFloat64(0, true), view.getFloat64(8, true), view.getUint8(16)];
  const cells = 256 ** grain - 1;
  const value = (_, place) => {
    const code = grain === 1 ? view.getUint8(17 + place) : view.getUint16(17 + 2 * place, true);
    return code === cells ? NaN : low + ((high - low) * (code + 0.5)) / cells;
  };
  return Object.assign(Array.from({ length: (view.byteLength - 17) / grain }, value), { range: [low, high] });
}

/** Cuts a list into this many equal parts. */
function split(values, parts) {
  const length = values.length / parts;
  return d3.range(parts).map((part) => values.slice(part * length, (part + 1) * length));
}

/** The columns that the plots show. It tells its listeners of each change. */
class Choice {
  constructor(data) {
    this.data = data;
    this.names = data.table.slice(1).map((row) => row[0]);
    // A phone has room for three, unless the user asked for more.
    this.indices = data.shown.slice(0, pageWidth() < 520 && !data.is_named ? 3 : Infinity);
    this.listeners = [];
  }

  /** Each is a Label with its packed draws. */
  get columns() {
    return this.indices.map((index) => ({
      name: this.names[index],
      tex: this.data.tex[index],
      ...this.data.columns[index],
    }));
  }

  set(indices) {
    this.indices = indices;
    this.listeners.forEach((listener) => listener());
  }

  /** A figure that follows the choice. */
  figure(...parts) {
    const made = figure(...parts);
    this.listeners.push(made.redraw);
    return made;
  }

  /** An element whose children `fill` makes again at each change. */
  follow(tag, fill) {
    const made = element(tag);
    const refill = () => made.replaceChildren(...element("div", {}, fill()).childNodes);
    this.listeners.push(refill);
    refill();
    return made;
  }

  /** Names the chosen columns that the page holds no `key` of, and says how to get it. */
  lacking(key, what) {
    return this.follow("div", () => {
      const names = this.columns.filter((column) => !column[key]).map((column) => column.name);
      const quoted = (name) => `'${name.replaceAll("'", "'\\''")}'`;
      const command = ["manychain report RUN", ...names.map(quoted)].join(" --show ");
      return (
        names.length > 0 &&
        aside(
          `To stay small, this page holds no ${what} of ${names.join(", ")}. For that, run `,
          element("code", {}, command),
          ".",
        )
      );
    });
  }

  /** The chosen columns as buttons that remove them, and a box that adds others. */
  chooser() {
    const chips = this.follow("span", () =>
      this.indices.map((index) => {
        const onclick = () => this.set(this.indices.filter((other) => other !== index));
        return element(
          "button",
          { className: "chip", onclick, ariaLabel: `Remove ${this.names[index]}` },
          `${this.names[index]} ×`,
        );
      }),
    );
    chips.style.display = "contents";
    const box = element("input", {
      type: "search",
      placeholder: "Add a parameter",
      ariaLabel: "Add a parameter",
      size: 20,
    });
    const reply = element("span", { className: "faint", role: "status" });
    box.setAttribute("list", "names");
    box.onchange = () => {
      const index = this.names.indexOf(box.value.trim());
      reply.textContent = "";
      if (index < 0) reply.textContent = box.value && `There is no parameter ${box.value}.`;
      else if (this.indices.length >= this.data.most_shown) reply.textContent = "Remove one first.";
      else {
        box.value = "";
        this.set([...new Set([...this.indices, index])]);
      }
    };
    const names = element(
      "datalist",
      { id: "names" },
      this.names.map((value) => element("option", { value })),
    );
    return element("div", { className: "controls chooser" }, chips, box, names, reply);
  }
}
