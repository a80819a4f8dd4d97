// What is shown, and moving from one place to another.

const COLOURS = ["changes", report.timings.graphs.length > 0 && "time", report.levels[0].summary.proof && "proof"].filter(Boolean);
/** A canvas that is narrower shows one side at a time, unless both can be read. */
const NARROW = 560;

const state = { level: null, tab: "graph", stop: 0, repeat: 0, key: undefined, side: undefined, colour: "changes" };
/** How each picture was left, for when Back returns to it. */
const leftViews = new Map();
let drawing = null;
/** The side that a narrow canvas shows, and the one that is fitted now, if only one is. */
let preferredSide = 1, fittedSide;

const viewport = new Viewport(byId("canvas"), byId("scene"), ({ x, scale }) => {
  const width = byId("canvas").clientWidth, divide = x + (drawing?.figure.divide ?? 0) * scale;
  byId("sides").style.left = `${clamp(divide, 72, width - 72)}px`;
  byId("before").setAttribute("aria-pressed", divide > width - 72);
  byId("after").setAttribute("aria-pressed", divide < 72);
});

const currentStops = () => indexOf(state.level).stops[state.tab];
const currentStop = () => currentStops()[state.stop];
const currentScene = () => currentStop()?.scenes[state.repeat];

/** Where the buttons beside the heading lead. */
function steps() {
  const { level, tab, stop } = state, at = (other) => currentStops()[other] && { tab, stop: other };
  if (tab !== "graph") return { up: undefined, previous: at(stop - 1), next: at(stop + 1) };
  const order = foldsBelow(level, 0), position = order.indexOf(stop), { sides } = indexOf(level);
  const closed = sides[preferredSide].folds.get(stop) ?? sides[1 - preferredSide].folds.get(stop);
  return { up: stop ? closed?.place ?? at(0) : undefined, previous: at(order[position - 1]), next: at(order[position + 1]) };
}

/** The places of what recurs, and which of them is shown. */
function repeats() {
  const { level, tab, stop, repeat } = state, fold = currentStop()?.fold;
  if (fold === undefined) return { places: (currentStop()?.scenes ?? []).map((_, other) => ({ tab, stop, repeat: other })), current: repeat };
  const folds = repeatsOfFold(level, fold);
  return { places: folds.map((other) => ({ tab, stop: other })), current: folds.indexOf(fold) };
}

/** Shows a place as a new entry of the history, or while a key is held in place of the last one. */
function go(place, isHeld = false) {
  if (addressTimer !== null && !isHeld) writeAddress("replaceState");
  show(place);
  if (isHeld) amendAddress();
  else writeAddress("pushState");
}

/** `wasLeft` says that the place is returned to, and should look as it did. */
function show({ level = state.level, tab = state.tab, stop = 0, repeat = 0, key, side }, wasLeft = false) {
  keepingFocus(() => {
    const shown = drawing;
    if (shown) leftViews.set(shown.scene, viewport.view);
    Object.assign(state, { level, tab });
    state.stop = clamp(stop, 0, Math.max(currentStops().length - 1, 0));
    state.repeat = clamp(repeat, 0, Math.max((currentStop()?.scenes.length ?? 0) - 1, 0));
    hideResults();
    showDrawer(false);
    showChoice("levels", "level", level.summary.level);
    showChoice("tabs", "tab", tab);
    showSidebar(state);
    showHeading(state, currentStop(), currentScene(), steps(), repeats());
    draw();
    const wanted = key === undefined ? currentStop()?.selections?.[state.repeat] : { key, side };
    const box = wanted && drawing?.find(wanted.key, wanted.side);
    if (box) preferredSide = box.side;
    if (drawing && drawing.scene !== shown?.scene) {
      const left = wasLeft && leftViews.get(drawing.scene);
      if (left && !left.isFitted) viewport.view = left;
      else fit();
    }
    select(box);
  });
}

function draw() {
  const scene = currentScene();
  for (const id of ["scene", "legend"]) byId(id).replaceChildren();
  showChoice("colours", "colour", state.colour);
  byId("sides").hidden = !scene;
  drawing = scene ? new Drawing(state.level, scene, state.colour, { press, open: openFold }) : null;
  drawing?.markMatches(matcher(state.level));
}

/** Shows the whole picture. If that would be tiny, and it is not the first one, it shows as much as can be read. */
function fit() {
  const isNarrow = byId("canvas").clientWidth < NARROW, hasSide = drawing.boxes.some((box) => box.side === preferredSide);
  fittedSide = isNarrow && viewport.scaleFor(drawing.area()) < Viewport.READABLE ? (hasSide ? preferredSide : 1 - preferredSide) : undefined;
  const isWhole = currentStop().fold === 0 || (!isNarrow && viewport.scaleFor(drawing.area()) > Viewport.READABLE / 2);
  viewport.fit(drawing.area(fittedSide), isWhole ? undefined : Viewport.READABLE);
}

/** Shows a box's details, or with no box the summary. */
function select(box) {
  keepingFocus(() => {
    Object.assign(state, { key: box?.key, side: box?.side });
    drawing?.select(box);
    if (box) showDetails(state.level, box);
    else showSummary(state.level);
  });
  if (box) viewport.reveal(box.corner);
  amendAddress();
}

function openFold({ card, side }) {
  preferredSide = side;
  go({ tab: "graph", stop: card.fold });
}

/** A click selects a box, and a second one opens it. */
function press(box) {
  if (box === drawing.selected && box.card.fold !== undefined) openFold(box);
  else select(box);
}

/** Goes to the same place at another level. If the user has moved the picture, it stays where it is on the screen. */
function changeLevel(level) {
  const { view } = viewport, [corner, fold] = [drawing?.selected?.corner, currentStop()?.fold];
  go({ ...translate(state, state.level, level), level });
  const moved = drawing?.selected?.corner;
  if (view.isFitted || !drawing) return;
  if (corner && moved) viewport.view = { ...view, x: view.x + (corner[0] - moved[0]) * view.scale, y: view.y + (corner[1] - moved[1]) * view.scale };
  else if (fold !== undefined && fold === currentStop().fold) viewport.view = view;
}

function showDrawer(isOpen) {
  byId("contents").classList.toggle("open", isOpen);
  byId("menu").setAttribute("aria-expanded", isOpen);
}

const focusGraph = () => (drawing?.entrance?.element ?? byId("canvas")).focus({ preventScroll: true });

/** Redraws, and if that removes or hides the element in focus, gives the focus to what has taken its place. */
function keepingFocus(redraw) {
  const focused = document.activeElement, zone = focused.closest("#list, #panel");
  redraw();
  if (focused === document.body || (focused.isConnected && focused.getClientRects().length > 0)) return;
  const heir = zone?.querySelector('[aria-current="true"], h2');
  if (heir?.getClientRects().length > 0) heir.focus({ preventScroll: true });
  else focusGraph();
}
