// Finding passes, remarks and folds, and nodes by their operator, their names, or what was said and done about them.

const NOTES = { removed: "removed", added: "new", kept: "kept", changed: "changed" };

const queryWords = () => byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);

function textOf(level, card) {
  level.texts ??= new Map();
  if (!level.texts.has(card)) {
    const { declines = [], refusal = [] } = historyOf(level, card.id);
    // A computed input would bring up every reader of a node along with it.
    const tensors = [...valuesOf(card.outputs), ...valuesOf(card.inputs).filter((value) => value.weight !== undefined)];
    const passes = rewritesOf(level, card.id).map((rewrite) => level.rewrites[rewrite - 1].pass);
    const parts = [card.op, card.name, tensors.map((value) => value.name), passes, declines, refusal.slice(1)];
    level.texts.set(card, parts.flat(2).join("\n").toLowerCase());
  }
  return level.texts.get(card);
}

/** A test for cards that hold every word of the query. An empty query matches none. */
function matcher(level) {
  const words = queryWords();
  return (card) => words.length > 0 && words.every((word) => textOf(level, card).includes(word));
}

/** Each match as a place with the text of its row. Exact ones come first. */
function matches(level) {
  const words = queryWords(), { stops, sides } = indexOf(level), isMatch = matcher(level);
  if (words.length === 0) return [];
  const holds = (...texts) => words.every((word) => texts.join("\n").toLowerCase().includes(word));
  const passes = stops.passes.flatMap(({ step }, stop) => {
    const isFirst = step !== stops.passes[stop - 1]?.step;
    return isFirst && holds(step.pass, step.summary) ? { place: { tab: "passes", stop }, first: step.pass, second: step.summary, note: "pass" } : [];
  });
  const remarks = stops.remarks.flatMap(({ section, title, reasons }, stop) => {
    const repeat = reasons.findIndex((reason) => holds(section, title, reason));
    return repeat < 0 ? [] : { place: { tab: "remarks", stop, repeat }, first: title, second: reasons[repeat], note: "remark" };
  });
  const homes = [...new Map([...sides[0].homes, ...sides[1].homes]).values()].filter(({ card }) => isMatch(card));
  const rank = ({ card }) => ({ fold: -1, node: card.id, port: Number.MAX_SAFE_INTEGER })[card.kind];
  const boxes = homes.sort((a, b) => rank(a) - rank(b)).map(({ card, role, place }) => {
    const around = () => outward(level, place.stop).slice(0, -1).reverse().map((fold) => level.folds[fold].title).join(" › ");
    return { place, first: titleOf(card), second: card.name || around(), note: card.kind === "node" ? NOTES[role] : card.kind === "fold" && "box" };
  });
  const isExact = ({ first, second }) => [first, second].some((text) => text.toLowerCase() === words.join(" "));
  return [...passes, ...remarks, ...boxes].sort((a, b) => isExact(b) - isExact(a));
}

function showResults(level) {
  const found = matches(level);
  setChildren(byId("results"), html("p", { role: "status" }, counted(found.length, "match", "matches")),
    paged(found, (match) => linkRow(match.place, match), 60));
  byId("results").hidden = queryWords().length === 0;
}

/** The rows go too, since they belong to one query and one level. */
function hideResults() {
  byId("results").hidden = true;
  byId("results").replaceChildren();
}

/** Enter takes the first match of what the field holds now, and the arrow keys walk through the rest. */
function steerResults(event, level) {
  if (event.target === byId("search") && ["Enter", "ArrowDown"].includes(event.key)) showResults(level);
  const rows = [...byId("results").querySelectorAll(".row")];
  if (event.key === "Enter" && event.target === byId("search")) {
    event.preventDefault();
    rows[0]?.click();
    if (rows.length > 0) focusGraph();
  } else {
    walk(event, [byId("search"), ...rows]);
  }
}
