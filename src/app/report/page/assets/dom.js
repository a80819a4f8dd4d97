// Building elements. Text only ever becomes a text node, so a model's names are never read as markup.

const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  setChildren(element, children);
  return element;
}

/** Nested lists are flattened, and `false`, `null` and `undefined` are left out. */
function setChildren(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child !== false && child != null) element.append(child);
  }
}

/** An attribute whose value is a function is an event listener. */
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS(byId("canvas").namespaceURI, tag), attributes, children);

/** A button in a list: a line of text, perhaps a second one, and a note at the right. */
function row({ first, second, note, current = false, nested = false, click }) {
  const line = (tag, text) => html(tag, { class: "clipped", title: text }, text);
  return html("button", { class: nested ? "row nested" : "row", "aria-current": current, click },
    html("span", {}, line("span", first), second ? line("small", second) : null),
    note ? html("span", { class: "count" }, note) : null);
}

/** Sets what a message has in backticks as code. */
const prose = (text) => text.split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part));

const number = new Intl.NumberFormat("en-US").format;
const counted = (count, noun, plural = `${noun}s`) => `${number(count)} ${count === 1 ? noun : plural}`;
const signed = (value) => (value === 0 ? "±0" : (value < 0 ? "−" : "+") + number(Math.abs(value)));
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

function keepStart(text, limit) {
  const characters = [...text];
  return characters.length <= limit ? text : `${characters.slice(0, limit - 1).join("")}…`;
}

function keepEnd(text, limit) {
  const characters = [...text];
  return characters.length <= limit ? text : `…${characters.slice(1 - limit).join("")}`;
}
