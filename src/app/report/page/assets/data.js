// The report's data, and the indexes on it.
//
// A card describes a node, a port or a fold at one moment. A scene is a picture of cards, before (side 0) and after
// (side 1). A stop is an entry of the sidebar: scenes that show the same thing in different places. A place is a scene
// with a selection: { tab, stop, repeat, key, side }.

const report = JSON.parse(byId("data").textContent);
const [BOX_WIDTH, BOX_HEIGHT] = report.box;

const nodeKey = (id) => `n${id}`;
const isNew = (id) => id >= report.first_new;
const historyOf = (level, id) => level.histories[id] ?? {};
const valuesOf = (slots) => slots.filter((slot) => slot !== null).map((slot) => report.values[slot]);
const titleOf = (card) => (card.repeats ? `${card.op} ×${number(card.repeats)}` : card.op);

/** What names a box on either side and at any level. */
function keyOf(card) {
  if (card.kind === "node") return nodeKey(card.id);
  return card.kind === "fold" ? `f${card.fold}` : `${card.op} ${card.name}${card.scope ? ` in ${card.scope}` : ""}`;
}

/** A scene's boxes, each with its corner and its side. */
function boxesOf(scene) {
  const { boxes, divide } = report.figures[scene.figure];
  return scene.boxes.map(([index, role], box) => {
    const card = report.cards[index];
    return { card, role, key: keyOf(card), corner: boxes[box], side: Number(boxes[box][0] > divide) };
  });
}

/** For one side: the box of everything in the graph, and the boxes that give and read each value. */
function indexSide(level, side) {
  const homes = new Map(), givers = new Map(), readers = new Map(), folds = new Map();
  // A box may be drawn in the folds around its own too, and is at home in the innermost.
  for (const stop of foldsBelow(level, 0).reverse()) {
    for (const { card, role, key } of boxesOf(level.folds[stop].scene).filter((box) => box.side === side && box.role !== "context")) {
      if (homes.has(key)) continue;
      const home = { card, role, place: { tab: "graph", stop, key, side } };
      homes.set(key, home);
      if (card.caption !== undefined) folds.set(card.fold, home);
      for (const { id } of valuesOf(card.outputs)) givers.set(id, home);
      for (const id of new Set(valuesOf(card.inputs).map((value) => value.id))) append(readers, id, home);
    }
  }
  readers.forEach((list) => list.sort((a, b) => (a.card.id ?? Infinity) - (b.card.id ?? Infinity) || 0));
  return { homes, givers, readers, folds };
}

/** The scene of each rewrite, and the box of each node that was made and removed along the way. */
function indexSteps(stops) {
  const rewrites = new Map(), passing = new Map();
  stops.forEach(({ scenes }, stop) => scenes.forEach((scene, repeat) => {
    const place = { tab: "passes", stop, repeat };
    rewrites.set(scene.rewrite, place);
    for (const { card, role, key, side } of boxesOf(scene)) {
      if (role !== "context" && !passing.has(key)) passing.set(key, { card, role, place: { ...place, key, side } });
    }
  }));
  return { rewrites, passing };
}

/** The stops and homes of a level, worked out when it is first shown. */
function indexOf(level) {
  if (!level.index) {
    const stops = { graph: foldStops(level), changes: changeStops(level), passes: passStops(level) };
    level.index = { stops, sides: [0, 1].map((side) => indexSide(level, side)), ...indexSteps(stops.passes) };
    stops.remarks = remarkStops(level);
  }
  return level.index;
}

/** The box of a node: on the wanted side if it is there, else on the other, else in a rewrite's scene. */
function findNode(level, id, side = 1) {
  const { sides, passing } = indexOf(level), key = nodeKey(id);
  return sides[side].homes.get(key) ?? sides[1 - side].homes.get(key) ?? passing.get(key);
}

/** A fold, and then each that encloses it. */
function outward(level, fold) {
  const folds = [];
  for (let next = fold; next !== null; next = level.folds[next].parent) folds.push(next);
  return folds;
}

/** The folds directly inside one, in the order of its scene. */
function foldsIn(level, fold) {
  const cards = level.folds[fold].scene.boxes.filter(([, role]) => role !== "context").map(([card]) => report.cards[card]);
  return [...new Set(cards.filter((card) => card.caption !== undefined).map((card) => card.fold))]
    .filter((inner) => level.folds[inner].parent === fold);
}

const foldsBelow = (level, fold) => [fold, ...foldsIn(level, fold).flatMap((inner) => foldsBelow(level, inner))];
