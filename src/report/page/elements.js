// Elements of the page. Strings always become text nodes, so nothing in the data is read as markup.

/** @param {string} tag @param {object} properties @returns {HTMLElement} */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat(Infinity)) if (child || child === 0) made.append(child);
  return made;
}

const section = (id, heading, ...children) => element("section", { id }, element("h2", {}, heading), children);
const controls = (...children) => element("div", { className: "controls" }, children);
const aside = (...children) => element("p", { className: "faint" }, children);
const count = (number) => number.toLocaleString("en");

/** A message as a sentence, with what it has in backticks as code. @param {string} message */
function sentence(message) {
  const parts = (message.replace(/^(?!ln |f32|f64)[a-z]/, (first) => first.toUpperCase()) + ".").split("`");
  return parts.map((part, place) => (place % 2 ? element("code", {}, part) : part));
}

const bullets = (messages) =>
  messages.length > 0 &&
  element(
    "ul",
    {},
    messages.map((one) => element("li", {}, sentence(one))),
  );

/** A labelled menu whose `selectedIndex` starts at `chosen`. @returns {[HTMLLabelElement, HTMLSelectElement]} */
function menu(label, options, chosen, onchange) {
  const select = element(
    "select",
    { onchange, ariaLabel: label },
    options.map((text) => element("option", {}, text)),
  );
  select.selectedIndex = chosen;
  return [element("label", {}, label, " ", select), select];
}

/** @param {string[][]} rows The first is the heading, and each starts with its name. */
function table([heading, ...rows]) {
  const row = ([name, ...cells]) =>
    element(
      "tr",
      {},
      element("th", { scope: "row" }, name),
      cells.map((cell) => element("td", {}, cell)),
    );
  const head = element(
    "thead",
    {},
    element(
      "tr",
      {},
      heading.map((cell) => element("th", {}, cell)),
    ),
  );
  return element(
    "div",
    { className: "scroll", tabIndex: 0 },
    element("table", {}, head, element("tbody", {}, rows.map(row))),
  );
}

/** @param {[string, any][]} pairs */
const facts = (pairs) =>
  element(
    "dl",
    {},
    pairs.map(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]),
  );
