// The panel while a box is selected.

/** How to tell each fate. One that ends in a space is followed by the heirs. */
const FATES = {
  fused: "Fused into ",
  rewritten: "Rewritten as ",
  merged: "Merged with ",
  inlined: "Replaced by its body: ",
  copied: "Copied out of its body as ",
  folded: "Folded into a constant",
  cancelled: "Cancelled against another node",
  bypassed: "Bypassed, as it makes no difference",
  dead: "Dead: nothing needs its result",
  not_taken: "In a branch that is never taken",
};
const HEIRS_NAMED = 4;

function showDetails(level, box) {
  const { card, role, side } = box, home = indexOf(level).sides[side].homes.get(box.key) ?? (card.kind === "node" && findNode(level, card.id, side));
  const attributes = card.attributes?.map(([name, value]) => [html("dt", {}, name), html("dd", {}, html("code", {}, value))]);
  const isAway = home && home.place.tab === "graph" && (role === "context" || state.tab !== "graph");
  // A neighbour's card may list only its first operands.
  const operands = ({ inputs, outputs }) => inputs.length + outputs.length;
  const { inputs, outputs } = role === "context" && home && operands(home.card) > operands(card) ? home.card : card;
  setChildren(byId("panel"),
    html("div", { class: "panel-head" },
      html("div", {}, html("h2", { tabindex: -1 }, titleOf(card)), html("p", { id: "node-name" }, card.name || card.caption)),
      html("button", { "class": "tool", "id": "close", "title": "Back to the summary (Esc)", "aria-label": "Close", "click": () => select() }, "×")),
    card.domain && html("p", { class: "muted" }, `Domain ${card.domain}`),
    card.scope && paragraph(`In ${card.scope}`, "muted"),
    card.fold !== undefined && html("p", { id: "open" }, link({ tab: "graph", stop: card.fold }, "Open it")),
    isAway && html("p", {}, link(home.place, "Show it in the graph")),
    card.kind === "node" && section("What happened", html("div", { id: "remarks" }, story(level, card.id))),
    card.kind === "node" && relatives(level, card.id),
    timeSection(level, box),
    card.caption !== undefined && card.fold !== undefined && section("Inside", inventory(level, card.fold)),
    inputs.length > 0 && section("Inputs", html("div", { id: "inputs" }, paged(inputs, (slot) => input(level, slot, side)))),
    outputs.length > 0 && section("Outputs", html("div", { id: "outputs" }, paged(outputs, (slot) => output(level, slot, side)))),
    attributes && section("Attributes", html("dl", {}, attributes)));
  byId("panel").scrollTop = 0;
}

function nodeLink(level, id) {
  const home = findNode(level, id);
  return home ? link(nearest(home), home.card.op) : "a node that is not drawn";
}

function story(level, id) {
  const { made, from = [], declines = [], refusal } = historyOf(level, id), fates = fatesOf(level, id);
  const byRewrite = (rewrite) => {
    const { pass, verdict, tuned } = level.rewrites[rewrite - 1], place = indexOf(level).rewrites.get(rewrite), words = `${pass}, rewrite #${rewrite}`;
    return [place ? link(place, words) : words, verdict && ` (${verdict})`, tuned && [" ", html("b", { class: "tuned" }, `Tuning chose ${tuned[0]}.`)]];
  };
  const fateLine = (node, [rewrite, kind, heirs]) => {
    const named = heirs.slice(0, HEIRS_NAMED).map((heir, index) => [index > 0 && ", ", nodeLink(level, heir)]);
    const more = heirs.length > HEIRS_NAMED && ` and ${number(heirs.length - HEIRS_NAMED)} more`;
    return html("p", {}, node !== id && [html("span", { class: "muted" }, `Then ${findNode(level, node)?.card.op ?? "that"}: `)],
      FATES[kind], named, more, ", by ", byRewrite(rewrite));
  };
  const steps = posterity(level, id).flatMap((node) => fatesOf(level, node).map((fate) => [node, fate])).sort((a, b) => a[1][0] - b[1][0]);
  const isHelper = made && from.length > 0 && forebearsOf(level, id).length === 0;
  const home = findNode(level, id), whenUntouched = { removed: "It went with its function, which nothing calls.", changed: "It stays, and what is inside it has changed." };
  return [
    made && html("p", {}, "Made by ", byRewrite(made), isHelper && [", on account of ", nodeLink(level, from[0])]),
    paged(steps, ([node, fate]) => fateLine(node, fate), 6),
    !made && fates.length === 0 && paragraph(whenUntouched[home?.role] ?? "No rewrite touched it."),
    refusal && html("p", {}, html("b", { class: "bad" }, `On ${report.target} it ${REFUSALS[refusal[0]]}: `), prose(refusal[1])),
    declines.map(([pass, reason]) => html("p", {}, html("b", { class: "caution" }, `${pass} declined: `), prose(reason))),
  ];
}

/** The sources of a new node, the heirs of a removed one, and the duplicates that a node stands in for. */
function relatives(level, id) {
  const list = (name, title, ids) => {
    const homes = ids.map((node) => findNode(level, node)).filter(Boolean);
    const render = (home) => linkRow(nearest(home), { first: home.card.op, second: home.card.name });
    return homes.length > 0 && section(title(counted(homes.length, "node")), html("div", { id: name }, paged(homes, render, 12)));
  };
  return [
    isNew(id) && list("sources", (count) => `Comes from ${count}`, sourcesOf(level, id)),
    !isInResult(level, id) && list("heirs", () => "Its work is now done by", heirsOf(level, id)),
    list("duplicates", (count) => `Stands in for ${count} more`, duplicatesOf(level, id)),
  ];
}

function timeSection(level, { card }) {
  const lines = ["Before", "After"].map((word, side) => {
    const isThere = card.caption !== undefined || indexOf(level).sides[side].homes.has(keyOf(card));
    const seconds = isThere && measure(level, { card, side })?.seconds;
    return seconds > 0 && paragraph(`${word}: ${timeText(level, side, seconds)}`);
  });
  return lines.some(Boolean) && section("Time", html("div", { id: "time" }, lines));
}

/** The operators inside a fold, before and after. */
function inventory(level, fold) {
  const counts = new Map(), inside = new Set(foldsBelow(level, fold));
  for (const { card, place } of indexOf(level).sides.flatMap(({ homes }) => [...homes.values()])) {
    if (card.kind === "fold" || !inside.has(place.stop)) continue;
    if (!counts.has(card.op)) counts.set(card.op, [0, 0]);
    counts.get(card.op)[place.side] += 1;
  }
  const line = ([op, sides]) => html("tr", {}, html("th", { class: "clipped", title: op }, op), sides.map((count) => html("td", {}, count ? number(count) : "·")));
  const rows = [...counts].sort(([, a], [, b]) => Math.max(...b) - Math.max(...a));
  return html("table", { id: "inventory" },
    html("thead", {}, html("tr", {}, html("th"), html("th", {}, "before"), html("th", {}, "after"))),
    html("tbody", { class: "marks" }, rows.map(line)));
}

/** The boxes on one side that have a value among their inputs or outputs. A rewrite's scene knows its own moment best. */
function users(level, id, side, slots) {
  const { givers, readers } = indexOf(level).sides[side];
  const drawn = drawing.boxes.filter((box) => box.side === side && valuesOf(box.card[slots]).some((value) => value.id === id));
  if (drawing.scene.rewrite && drawn.length > 0) return drawn.map(({ card, key }) => ({ card, place: { key, side } }));
  return slots === "inputs" ? readers.get(id) ?? [] : [givers.get(id)].filter(Boolean);
}

function operand(slot, home, ...rest) {
  if (slot === null) return html("div", { class: "operand muted" }, "omitted");
  const { name, type, weight } = report.values[slot];
  return html("div", { class: "operand" }, home ? link(nearest(home), name) : name, weight !== undefined && html("small", {}, " weight"),
    html("code", {}, `${type || "unknown type"}${weight ? ` = ${weight}` : ""}`), rest);
}

const input = (level, slot, side) => operand(slot, slot !== null && users(level, report.values[slot].id, side, "outputs")[0]);

function output(level, slot, side) {
  const readers = slot === null ? [] : users(level, report.values[slot].id, side, "inputs");
  const line = (home) => html("div", { class: "clipped" }, "→ ", link(nearest(home), `${home.card.op} ${keepEnd(home.card.name, 36)}`));
  return operand(slot, readers.length === 1 && readers[0], html("div", { class: "readers" }, paged(readers, line, 6)));
}
