// The report's data, and the indexes on it.
//
// A card describes a node at one moment. A scene is a picture of cards, before and after. A stop is an entry of the
// sidebar: scenes that show the same thing in different places. A place names one box: { tab, stop, repeat, box }.

const report = JSON.parse(byId("data").textContent);
const [BOX_WIDTH, BOX_HEIGHT] = report.box;

const groupTitle = (group) => `${group.before} → ${group.after || "removed"}`;
const removedBy = (group) => group.scenes[0].boxes.filter(([, role]) => role === "removed").length;

function resultStops(level) {
  const whole = level.whole && {
    first: "Whole graph",
    title: "Whole graph",
    subtitle: `${counted(report.levels[0].summary.nodes, "node")} before, ${number(level.summary.nodes)} after`,
    scenes: [level.whole],
  };
  const changes = level.changes.map((group) => ({
    section: "Changes",
    first: group.after ? `→ ${group.after}` : `${counted(removedBy(group), "node")} removed`,
    second: group.before,
    title: group.after ? `${group.after}, from ${group.before}` : `Removed: ${group.before}`,
    subtitle: `A change from the original to the result, made in ${counted(group.scenes.length, "place")}`,
    scenes: group.scenes,
  }));
  const unchanged = level.unchanged.map((group) => ({
    section: "Unchanged",
    first: group.before,
    title: group.before,
    subtitle: `Left as it was, in ${counted(group.scenes.length, "place")}`,
    scenes: group.scenes,
  }));
  return whole ? [whole, ...changes] : [...changes, ...unchanged];
}

function passStops(level) {
  return level.steps.flatMap((step) => {
    const stop = (group) => ({
      step, first: groupTitle(group), title: `${step.pass}: ${groupTitle(group)}`, subtitle: step.summary, scenes: group.scenes,
    });
    const empty = { step, title: step.pass, subtitle: step.summary, scenes: [] };
    return step.groups.length ? step.groups.map(stop) : [empty];
  });
}

/** Finds each node, port and rewrite of a level, preferring the result's scenes to those of single rewrites. */
function locate(stops) {
  const homes = new Map(), rewrites = new Map();
  for (const tab of ["result", "passes"]) {
    stops[tab].forEach(({ scenes }, stop) => scenes.forEach((scene, repeat) => {
      if (scene.rewrite) rewrites.set(scene.rewrite, { tab, stop, repeat });
      scene.boxes.forEach(([index, role], box) => {
        const card = report.cards[index], key = card.id ?? `${card.op} ${card.name}`;
        if (!homes.has(key) && (role !== "context" || card.id === null)) {
          homes.set(key, { card, role, place: { tab, stop, repeat, box } });
        }
      });
    }));
  }
  return { homes, rewrites };
}

/** Declined matches, gathered by pass and by their reason without its names. */
function declinedStops(level, homes, results) {
  const stops = new Map();
  for (const [id, { declines = [] }] of Object.entries(level.histories)) {
    const home = homes.get(Number(id));
    if (home?.place.tab !== "result") continue;
    for (const [pass, reason] of declines) {
      const key = `${pass} ${home.card.op} ${reason.replace(/`[^`]*`/g, "")}`;
      const title = `${pass} declined ${home.card.op}`;
      if (!stops.has(key)) stops.set(key, { first: title, second: reason, title, scenes: [], focus: [], reasons: [] });
      const stop = stops.get(key);
      stop.scenes.push(results[home.place.stop].scenes[home.place.repeat]);
      stop.focus.push(home.place.box);
      stop.reasons.push(reason);
    }
  }
  return [...stops.values()].sort((a, b) => b.scenes.length - a.scenes.length);
}

/** The stops and homes of a level, worked out when it is first shown. */
function indexOf(level) {
  if (!level.index) {
    const stops = { result: resultStops(level), passes: passStops(level) };
    const { homes, rewrites } = locate(stops);
    stops.declined = declinedStops(level, homes, stops.result);
    level.index = { stops, homes, rewrites };
  }
  return level.index;
}

const historyOf = (level, card) => level.histories[card.id] ?? {};
const valuesOf = (slots) => slots.filter((slot) => slot !== null).map((slot) => report.values[slot]);
