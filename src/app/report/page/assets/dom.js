// Building elements. Text only ever becomes a text node, so a model's names are never read as markup.

const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined) element.setAttribute(name, value);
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

/** An entry of a list: a line of text, perhaps a second one, and a note at the right. */
function rowContent({ first, second, note }) {
  const line = (tag, text) => html(tag, { class: "clipped", title: text }, text);
  return [html("span", {}, line("span", first), second ? line("small", second) : null), note ? html("span", { class: "count" }, note) : null];
}

/** A list that shows some of its items, and a button for more. */
function paged(items, render, size = 30) {
  const list = html("div");
  const extend = (start) => {
    const shown = items.slice(start, start + size).map(render), left = items.length - start - size;
    const click = () => {
      const next = extend(start + size)[0];
      (next.querySelector("a") ?? next).focus();
      more.remove();
    };
    const more = html("button", { class: "row more", click }, `Show more (${number(left)} left)`);
    list.append(...shown, ...(left > 0 ? [more] : []));
    return shown;
  };
  extend(0);
  return list;
}

/** Moves the focus through some elements with the up and down keys. Tells whether the key was one of them. */
function walk(event, elements) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) elements[elements.indexOf(document.activeElement) + step]?.focus();
  if (step) event.preventDefault();
  return Boolean(step);
}

/** Adds a value to the list that a map has for a key. */
function append(map, key, value) {
  if (!map.has(key)) map.set(key, []);
  map.get(key).push(value);
}

/** Sets what a message has in backticks as code. */
const prose = (text) => text.split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part));

const section = (title, ...content) => [html("h3", {}, title), content];
const paragraph = (text, kind) => html("p", { class: kind }, prose(text));
const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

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
