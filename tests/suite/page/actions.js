// What a user can do with the page and see on it. These touch only its elements.

const all = (selector) => [...document.querySelectorAll(selector)];
const one = (selector) => document.querySelector(selector) ?? fail(`nothing matches ${selector}`);
const texts = (selector) => all(selector).map((element) => element.textContent);
const press = (key, target = document.activeElement) => target.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
const click = (element) => element.dispatchEvent(new MouseEvent("click", { bubbles: true, cancelable: true }));
const isLast = () => one("#next").ariaDisabled === "true";
const setTab = (name) => one(`[data-tab="${name}"]`).click();
const setLevel = (name) => one(`[data-level="${name}"]`).click();
const boxOf = (role, op) =>
  all(`.box.${role}`).find((box) => box.querySelector(".op").textContent === op) ?? fail(`no ${role} ${op}`);

function fail(message) {
  throw new Error(message);
}

function same(found, expected) {
  const [a, b] = [found, expected].map((value) => JSON.stringify(value));
  if (a !== b) fail(`found ${a}, expected ${b}`);
}

function shows(selector, part) {
  const text = one(selector).textContent;
  if (!text.includes(part)) fail(`${selector} lacks ${JSON.stringify(part)}: ${JSON.stringify(text)}`);
}

function type(query) {
  one("#search").value = query;
  one("#search").dispatchEvent(new Event("input"));
}

function isInView(element) {
  const box = element.getBoundingClientRect(), canvas = one("#canvas").getBoundingClientRect();
  return box.top >= canvas.top && box.bottom <= canvas.bottom && box.left >= canvas.left && box.left < canvas.right;
}

/** Visits every stop of every list at every level. */
function visitAll(check = () => {}) {
  for (const level of ["disable", "basic", "extended", "all"]) {
    setLevel(level);
    for (const tab of ["graph", "changes", "passes", "remarks"]) {
      setTab(tab);
      check();
      while (!isLast()) {
        press("ArrowRight", document.body);
        check();
      }
    }
  }
}

function openBox(role, title) {
  click(boxOf(role, title).querySelector(".opener"));
}

/** Selects the first match of a search. */
function lookUp(query) {
  type(query);
  press("Enter", one("#search"));
}

function travel(steps) {
  const arrival = new Promise((resolve) => addEventListener("popstate", resolve, { once: true }));
  history.go(steps);
  return arrival;
}

function resize(width) {
  document.body.style.width = `${width}px`;
  dispatchEvent(new Event("resize"));
}

function isOnPage(selector) {
  const { left, right, bottom, width, height } = one(selector).getBoundingClientRect();
  return width > 0 && height > 0 && left >= 0 && right <= document.body.clientWidth && bottom <= innerHeight + 1;
}
