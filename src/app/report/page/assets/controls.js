// The buttons and keys, and the start of the page.

const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function step(name, event) {
  const place = steps()[name];
  if (place) go(place, event.repeat);
}

function repeatBy(offset, event) {
  const { places, current } = repeats();
  if (places.length > 1) go(places.at((current + offset) % places.length), event.repeat);
}

function recolour(colour) {
  state.colour = colour;
  keepingFocus(() => {
    draw();
    showSidebar(state);
    select(drawing?.find(state.key, state.side));
  });
}

function showSide(side) {
  preferredSide = side;
  viewport.fit(drawing.area(side), Viewport.READABLE);
  viewport.isFitted = fittedSide !== undefined;
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  amendAddress();
}

function toggleDrawer() {
  showDrawer(!byId("contents").classList.contains("open"));
  byId("list").querySelector('[aria-current="true"]')?.focus();
}

function search() {
  showResults(state.level);
  drawing?.markMatches(matcher(state.level));
}

/** Closes the drawer, or else the details. */
function dismiss() {
  if (byId("contents").classList.contains("open")) keepingFocus(() => showDrawer(false));
  else select();
}

const BUTTONS = {
  "up": (event) => step("up", event),
  "previous": (event) => step("previous", event),
  "next": (event) => step("next", event),
  "previous-repeat": (event) => repeatBy(-1, event),
  "next-repeat": (event) => repeatBy(1, event),
  "before": () => showSide(0),
  "after": () => showSide(1),
  "zoom-in": () => viewport.zoom(1.3),
  "zoom-out": () => viewport.zoom(1 / 1.3),
  "fit": () => drawing && viewport.fit(drawing.area()),
  "theme": switchTheme,
  "menu": toggleDrawer,
  "canvas": dismiss,
};
const KEYS = {
  "Backspace": BUTTONS.up,
  "ArrowLeft": BUTTONS.previous,
  "ArrowRight": BUTTONS.next,
  "ArrowUp": () => viewport.pan(0, 120),
  "ArrowDown": () => viewport.pan(0, -120),
  "[": BUTTONS["previous-repeat"],
  "]": BUTTONS["next-repeat"],
  "+": BUTTONS["zoom-in"],
  "=": BUTTONS["zoom-in"],
  "-": BUTTONS["zoom-out"],
  "0": BUTTONS.fit,
  "c": () => recolour(COLOURS[(COLOURS.indexOf(state.colour) + 1) % COLOURS.length]),
  "g": focusGraph,
  "/": () => byId("search").select(),
  "Escape": dismiss,
};

/** The keys that act on the box in focus. Tells whether the key was one of them. */
function steerGraph(event, box) {
  if (event.key in DIRECTIONS) {
    const next = drawing.beside(box, DIRECTIONS[event.key]) ?? box;
    select(next);
    next.element.focus({ preventScroll: true });
  } else if (event.key === "Enter" && box.card.fold !== undefined) {
    openFold(box);
  } else if (event.key === "Enter" || event.key === " ") {
    select(box);
    if (event.key === "Enter") byId("panel").querySelector("h2").focus();
  } else {
    return false;
  }
  event.preventDefault();
  return true;
}

const boxOfElement = (element) => drawing?.boxes.find((box) => box.element === element);

function pressKey(event) {
  const { target, key } = event, box = boxOfElement(target);
  // Ctrl with Alt is AltGr, which some keyboards need for the brackets. Alt alone with an arrow is Back or Forward.
  if (event.metaKey || event.ctrlKey !== event.altKey) return;
  if (target.closest?.(".finder")) {
    if (key !== "Escape") return steerResults(event, state.level);
    focusGraph();
    return hideResults();
  }
  if (box && steerGraph(event, box)) return;
  if (target.closest?.("#list") && walk(event, [...byId("list").querySelectorAll(".row")])) return;
  // The panel scrolls with these.
  if (target.closest?.("#panel") && ["ArrowUp", "ArrowDown"].includes(key)) return;
  if (!Object.hasOwn(KEYS, key)) return;
  event.preventDefault();
  if (key === "/") byId("search").focus();
  KEYS[key](event);
}

function followResize() {
  const { width, height } = byId("canvas").getBoundingClientRect();
  if (width === viewport.extent.width && height === viewport.extent.height) return;
  viewport.followResize();
  if (drawing && viewport.isFitted) fit();
  if (drawing?.selected) viewport.reveal(drawing.selected.corner);
}

function followAddress() {
  const { colour, theme, ...place } = readAddress();
  if (theme && !state.level) document.documentElement.dataset.theme = theme;
  state.colour = colour;
  show(place, true);
}

const choice = (name, value, click, ...content) => html("button", { [`data-${name}`]: value, click }, content);
setChildren(byId("levels"), report.levels.map((level) => {
  const { level: name, nodes, verification } = level.summary, differs = verification?.verdict === "different";
  return choice("level", name, () => changeLevel(level), name, html("small", {}, counted(nodes, "node"), differs && html("b", { class: "bad" }, " ✗")));
}));
setChildren(byId("tabs"), Object.entries(TABS).map(([tab, label]) => choice("tab", tab, () => {
  const isDrawerOpen = byId("contents").classList.contains("open");
  go({ tab });
  showDrawer(isDrawerOpen);
  byId("tabs").querySelector('[aria-pressed="true"]').focus();
}, label)));
setChildren(byId("colours"), COLOURS.map((colour) => choice("colour", colour, () => recolour(colour), sentence(colour))));
byId("colours").hidden = COLOURS.length < 2;

for (const [id, action] of Object.entries(BUTTONS)) byId(id).addEventListener("click", action);
for (const type of ["input", "focus"]) byId("search").addEventListener(type, search);
addEventListener("focusin", ({ target }) => target.matches(".box:focus-visible") && viewport.reveal(boxOfElement(target).corner));
addEventListener("keydown", pressKey);
for (const type of ["pointerdown", "focusin"]) addEventListener(type, (event) => event.target.closest?.(".finder") || hideResults());
addEventListener("popstate", followAddress);
addEventListener("resize", followResize);
// The legend can take another line without the window changing.
new ResizeObserver(followResize).observe(byId("canvas").parentElement);

document.title = `${report.model} · graphwright report`;
byId("model").textContent = byId("model").title = report.model;
byId("generator").textContent = report.generator;
followAddress();
