// Following the recorded fates of nodes, forward to their heirs and back to their sources.

/** Some nodes, and all that `next` leads to from them. A set's loop also visits what is added to it. */
function reach(ids, next) {
  const found = new Set(ids);
  for (const id of found) next(id).forEach((other) => found.add(other));
  return [...found];
}

const fatesOf = (level, id) => historyOf(level, id).fates ?? [];
const posterity = (level, id) => reach([id], (node) => fatesOf(level, node).flatMap(([, , heirs]) => heirs));
const isInResult = (level, id) => indexOf(level).sides[1].homes.has(nodeKey(id));

/** The nodes of the result that do a node's work. */
const heirsOf = (level, id) => posterity(level, id).filter((node) => isInResult(level, node));

/** The nodes whose work a new node took on. One that only adapts data for others has none. */
function forebearsOf(level, id) {
  const { from = [] } = historyOf(level, id);
  return from.length > 1 ? from : from.filter((node) => fatesOf(level, node).some(([, , heirs]) => heirs.includes(id)));
}

/** The nodes of the original whose work a node does, or with `loosely` also those on whose account it was made. */
function sourcesOf(level, id, loosely = false) {
  const next = (node) => (loosely ? historyOf(level, node).from ?? [] : forebearsOf(level, node));
  return reach([id], next).filter((node) => !isNew(node)).sort((a, b) => a - b);
}

/** The nodes that were merged with this one. */
function duplicatesOf(level, id) {
  if (!level.duplicates) {
    level.duplicates = new Map();
    for (const [node, { fates = [] }] of Object.entries(level.histories)) {
      for (const [, kind, [twin]] of fates) if (kind === "merged") append(level.duplicates, twin, Number(node));
    }
  }
  return level.duplicates.get(id) ?? [];
}

/** The numbers of the rewrites that made a node or decided its fate. */
function rewritesOf(level, id) {
  const { made } = historyOf(level, id);
  return [...(made ? [made] : []), ...fatesOf(level, id).map(([rewrite]) => rewrite)];
}

/** The place at another level that shows the most of what a place shows at this one. */
function translate(place, from, to) {
  const { tab, key, side } = place, stop = indexOf(from).stops[tab][place.stop], scene = stop?.scenes[place.repeat];
  const own = scene ? boxesOf(scene).filter(({ role }) => role !== "context") : [];
  const selected = scene && boxesOf(scene).find((box) => box.key === key && box.side === side);
  // New nodes have other numbers at each level, so a node is followed through the original.
  const originOf = ({ card }) => (card.kind === "node" ? sourcesOf(from, card.id, true).at(-1) : undefined);
  const origin = selected ? originOf(selected) : own.map(originOf).findLast((id) => id !== undefined);
  let selection = { key, side };
  if (selected && origin !== undefined) {
    const heirs = side === 1 ? heirsOf(to, origin) : [], namesake = heirs.find((id) => findNode(to, id).card.op === selected.card.op);
    selection = heirs.length ? { key: nodeKey(namesake ?? heirs[0]), side } : { key: nodeKey(origin), side: 0 };
  }
  const shows = (wanted) => (other) => boxesOf(other).some((box) => box.key === wanted && box.role !== "context");
  const { stops, sides } = indexOf(to), home = selected?.role !== "context" && sides[selection.side ?? 0].homes.get(selection.key);

  if (tab === "graph") {
    if (stop.fold === undefined) return { tab, stop: to.folds.length, ...selection };
    if (home && selected?.card.kind === "node") return home.place;
    // A fold with nothing on the side before belongs to one level alone.
    const isOriginal = (fold) => fold === 0 || indexOf(from).sides[0].folds.has(fold);
    return { tab, stop: outward(from, stop.fold).find(isOriginal), ...selection };
  }
  if (origin === undefined) return { tab };
  const showsIt = (other) => shows(nodeKey(origin))(other) || (selected && shows(selection.key)(other));
  const likeness = (other) => (other.title === stop.title ? 0 : other.step?.pass === stop.step?.pass ? 1 : 2);
  const [best] = stops[tab].filter(({ scenes }) => scenes.some(showsIt)).sort((a, b) => likeness(a) - likeness(b));
  if (!best) return home ? home.place : { ...findNode(to, origin, 0)?.place, key: undefined };
  const selects = best.selections?.findIndex((other) => other.key === selection.key) ?? -1;
  return { tab, stop: stops[tab].indexOf(best), repeat: selects < 0 ? best.scenes.findIndex(showsIt) : selects, ...selection };
}
