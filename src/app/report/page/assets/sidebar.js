// The switches, the list of stops, and the heading above the graph.

const TABS = { graph: "Graph", changes: "Changes", passes: "Passes", remarks: "Remarks" };
const WHEN_EMPTY = {
  changes: "No node changed at this level.",
  passes: "No pass changed anything at this level.",
  remarks: "Nothing was declined, refused, tuned or left unproved at this level.",
};

/** Marks the button of a group that has a value. The buttons themselves stay, and so keep the focus. */
function showChoice(group, name, value) {
  for (const button of byId(group).children) button.setAttribute("aria-pressed", button.dataset[name] === value);
}

/** The stops of the graph's tree that are in sight: the open folds, and those directly inside them. */
function foldRows(level, current) {
  const { stops, sides } = indexOf(level), open = new Set(outward(level, stops.graph[current].fold ?? 0));
  const rows = (fold, depth) => {
    const [before, after] = sides.map((side) => side.folds.get(fold)?.card), inner = foldsIn(level, fold);
    const note = [...new Set(level.folds[fold].sizes)].map(number).join(" → ");
    const title = fold ? titleOf(before ?? after) : stops.graph[0].title, mark = inner.length ? (open.has(fold) ? "▾ " : "▸ ") : "· ";
    return [{ stop: fold, depth, first: mark + title, note }, ...(open.has(fold) ? inner.flatMap((other) => rows(other, depth + 1)) : [])];
  };
  return [...rows(0, 0), ...stops.graph.slice(level.folds.length).map(({ title }) => ({ stop: level.folds.length, first: title }))];
}

/** Each stop under its section. Of the passes, only the current one shows its stops. */
function stopRows(stops, current) {
  return stops.flatMap(({ section, step, first, second, scenes }, stop) => {
    const previous = stops[stop - 1], note = scenes.length > 1 && `×${number(scenes.length)}`;
    const balance = step && `${counted(step.rewrites, "rewrite")}, ${signed(step.balance)} ${Math.abs(step.balance) === 1 ? "node" : "nodes"}`;
    return [
      section !== previous?.section && { section },
      step !== previous?.step && { stop, first: step.pass, second: balance, isHeading: Boolean(first) },
      first && step === stops[current].step && { stop, first, second, note, depth: step && 1 },
    ].filter(Boolean);
  });
}

function showSidebar({ level, tab, stop: current }) {
  const rows = tab === "graph" ? foldRows(level, current) : stopRows(indexOf(level).stops[tab], current);
  const render = (entry) => {
    if (entry.section) return html("h3", {}, entry.section);
    const isCurrent = entry.stop === current && !entry.isHeading;
    const attributes = { "aria-current": isCurrent, "tabindex": isCurrent ? 0 : -1, "style": `--depth: ${entry.depth ?? 0}` };
    return linkRow({ tab, stop: entry.stop }, entry, attributes);
  };
  setChildren(byId("list"), rows.length ? rows.map(render) : html("p", {}, WHEN_EMPTY[tab]));
  byId("list").querySelector('[aria-current="true"]')?.scrollIntoView({ block: "nearest" });
}

/** The folds around one, as links. */
function trail(level, fold) {
  const step = (outer) => link({ tab: "graph", stop: outer }, indexOf(level).stops.graph[outer].title);
  return outward(level, fold).slice(1).reverse().map((outer) => [step(outer), " › "]);
}

function subtitleOf({ level, tab, repeat }, stop, scene) {
  if (tab === "graph") return stop.fold ? trail(level, stop.fold) : `${counted(report.nodes, "node")} before, ${number(level.summary.nodes)} after`;
  const verdict = level.rewrites[scene?.rewrite - 1]?.verdict;
  const rewrite = scene?.rewrite ? `Rewrite #${scene.rewrite}${verdict ? `, ${verdict}` : ""} · ` : "";
  return prose(rewrite + (stop?.reasons?.[repeat] ?? stop?.subtitle ?? ""));
}

/** `steps` holds the place that each button leads to, and `repeats` the places of what recurs. */
function showHeading(state, stop, scene, steps, repeats) {
  byId("title").textContent = byId("title").title = stop?.title ?? "";
  setChildren(byId("subtitle"), subtitleOf(state, stop, scene));
  byId("subtitle").title = byId("subtitle").textContent;
  for (const [id, place] of Object.entries(steps)) {
    byId(id).setAttribute("aria-disabled", !place);
    byId(id).hidden = (id === "up") !== (state.tab === "graph");
  }
  byId("repeats").hidden = repeats.places.length < 2;
  byId("repeat").textContent = `${repeats.current + 1} of ${number(repeats.places.length)}`;
  if (!stop) byId("notice").textContent = WHEN_EMPTY[state.tab];
  else if (!scene) byId("notice").textContent = "This pass changed only weights and constants, which are not drawn.";
  else if (scene.boxes.length === 0) byId("notice").textContent = "There is no node in here.";
  else byId("notice").textContent = scene.omitted ? `${counted(scene.omitted, "more node")} did not fit.` : "";
}
