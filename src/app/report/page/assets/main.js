// What is shown, and the controls that change it. The address holds it too, so that a view can be linked to.

const state = { level: null, tab: "result", stop: 0, repeat: 0, box: undefined };
let drawing = null;
let addressTimer;

const viewport = new Viewport(byId("canvas"), byId("scene"), ({ x, scale }) => {
  byId("sides").style.left = `${x + (drawing?.figure.divide ?? 0) * scale}px`;
});

const currentStops = () => indexOf(state.level).stops[state.tab];
const currentStop = () => currentStops()[state.stop];
const currentScene = () => currentStop()?.scenes[state.repeat];

/** Shows a place of the current level. */
function go({ tab = state.tab, stop = 0, repeat = 0, box }) {
  const shown = drawing && currentScene();
  state.tab = tab;
  state.stop = clamp(stop, 0, Math.max(currentStops().length - 1, 0));
  state.repeat = clamp(repeat, 0, Math.max((currentStop()?.scenes.length ?? 0) - 1, 0));
  showSidebar(state, go);
  showHeading();
  if (!shown || shown !== currentScene()) draw(currentScene());
  select(box ?? currentStop()?.focus?.[state.repeat]);
  if (state.box !== undefined) viewport.reveal(drawing.figure.boxes[state.box]);
}

function chooseLevel(level, place = {}) {
  [state.level, drawing] = [level, null];
  showLevels(level, chooseLevel);
  go(place);
}

function showHeading() {
  const stop = currentStop(), scene = currentScene(), repeats = stop?.scenes.length ?? 0;
  const subtitle = stop?.reasons?.[state.repeat] ?? stop?.subtitle ?? "";
  const verdict = state.level.verdicts[scene?.rewrite - 1];
  const rewrite = scene?.rewrite ? `Rewrite #${scene.rewrite}${verdict ? `, ${verdict}` : ""} · ` : "";
  const texts = { title: stop?.title ?? "", subtitle: rewrite + subtitle };
  for (const [id, text] of Object.entries(texts)) byId(id).textContent = byId(id).title = text;
  byId("previous").disabled = state.stop === 0;
  byId("next").disabled = state.stop >= currentStops().length - 1;
  byId("repeats").hidden = repeats < 2;
  byId("repeat").textContent = `${state.repeat + 1} of ${number(repeats)}`;
  if (!stop) byId("notice").textContent = WHEN_EMPTY[state.tab];
  else if (!scene) byId("notice").textContent = "This pass changed only weights and constants, which are not drawn.";
  else byId("notice").textContent = scene.omitted ? `${counted(scene.omitted, "more node")} did not fit.` : "";
}

function draw(scene) {
  byId("scene").replaceChildren();
  byId("sides").hidden = !scene;
  drawing = scene ? new Drawing(state.level, scene, select) : null;
  if (!drawing) return;
  drawing.markMatches(matcher());
  viewport.fit(drawing.figure, Viewport.READABLE);
}

/** Shows a box's details, or with no box the summary. */
function select(box) {
  const card = drawing?.cards[box];
  state.box = card && box;
  drawing?.select(state.box);
  if (card) showDetails(state.level, card, currentScene().boxes[box][1], { go, close: () => select() });
  else showSummary(state.level);
  // Browsers limit how often the address may change, and a held key would pass that limit.
  clearTimeout(addressTimer);
  addressTimer = setTimeout(writeAddress, 200);
}

function writeAddress() {
  const { level, ...place } = state;
  const fields = Object.entries({ level: level.summary.level, ...place, theme: document.documentElement.dataset.theme });
  try {
    history.replaceState(null, "", `#${new URLSearchParams(fields.filter(([, value]) => value !== undefined))}`);
  } catch {
    // A sandboxed frame has no address to write to.
  }
}

function readAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const integer = (name) => (/^\d+$/.test(fields.get(name)) ? Number(fields.get(name)) : undefined);
  const named = (name) => report.levels.find((level) => level.summary.level === name);
  if (["light", "dark"].includes(fields.get("theme"))) document.documentElement.dataset.theme = fields.get("theme");
  const tab = Object.hasOwn(TABS, fields.get("tab")) ? fields.get("tab") : "result";
  const place = { tab, stop: integer("stop"), repeat: integer("repeat"), box: integer("box") };
  chooseLevel(named(fields.get("level")) ?? named(report.start), place);
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  writeAddress();
}

function repeatBy(offset) {
  const count = currentStop()?.scenes.length;
  if (count) go({ stop: state.stop, repeat: (state.repeat + offset + count) % count });
}

function search() {
  showResults(state.level, go);
  drawing?.markMatches(matcher());
}

const BUTTONS = {
  "previous": () => go({ stop: state.stop - 1 }),
  "next": () => go({ stop: state.stop + 1 }),
  "previous-repeat": () => repeatBy(-1),
  "next-repeat": () => repeatBy(1),
  "zoom-in": () => viewport.zoom(1.3),
  "zoom-out": () => viewport.zoom(1 / 1.3),
  "fit": () => drawing && viewport.fit(drawing.figure),
  "theme": switchTheme,
  "canvas": () => select(),
};
const KEYS = {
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
  "/": () => byId("search").focus(),
  "Escape": () => select(),
};

function pressKey(event) {
  if (event.target.closest?.(".finder")) {
    if (event.key !== "Escape") return steerResults(event);
    hideResults();
    event.target.blur();
  } else if (KEYS[event.key] && !event.metaKey && event.ctrlKey === event.altKey) {
    // Ctrl with Alt is AltGr, which some keyboards need for the brackets.
    event.preventDefault();
    KEYS[event.key]();
  }
}

for (const [id, action] of Object.entries(BUTTONS)) byId(id).addEventListener("click", action);
for (const type of ["input", "focus"]) byId("search").addEventListener(type, search);
addEventListener("keydown", pressKey);
addEventListener("pointerdown", (event) => event.target.closest?.(".finder") || hideResults());
addEventListener("hashchange", readAddress);
addEventListener("resize", () => drawing && viewport.fit(drawing.figure, Viewport.READABLE));

document.title = `${report.model} · graphwright report`;
byId("model").textContent = byId("model").title = report.model;
byId("generator").textContent = report.generator;
readAddress();
