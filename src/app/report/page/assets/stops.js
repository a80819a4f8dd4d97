// What each tab lists.

const ENDS = { merged: "merged", folded: "constant", cancelled: "cancelled", bypassed: "bypassed", dead: "dead", not_taken: "never run" };
const REFUSALS = { fails: "cannot run", falls_back: "must run on the CPU" };

const outcomeOf = (group) => group.after || (ENDS[group.end] ?? "removed");

/** A stop for each fold, under the fold's own number, and a last one for the graph with nothing folded. */
function foldStops(level) {
  const stops = level.folds.map(({ title, scene }, fold) => ({ fold, title: fold ? title : "Whole model", scenes: [scene] }));
  if (level.whole && stops.length > 1) stops.push({ title: "Unfolded", scenes: [level.whole] });
  return stops;
}

function changeStops(level) {
  return level.changes.map((group) => ({
    first: `→ ${outcomeOf(group)}`,
    second: group.before,
    title: group.after ? `${group.after}, from ${group.before || "constants"}` : `${sentence(outcomeOf(group))}: ${group.before}`,
    subtitle: `A change from the original to the result, made in ${counted(group.scenes.length, "place")}`,
    scenes: group.scenes,
  }));
}

function passStops(level) {
  return level.steps.flatMap((step) => {
    const stop = (group) => {
      const first = `${group.before} → ${outcomeOf(group)}`;
      return { step, first, title: `${step.pass}: ${first}`, subtitle: step.summary, scenes: group.scenes };
    };
    return step.groups.length ? step.groups.map(stop) : [{ step, title: step.pass, subtitle: step.summary, scenes: [] }];
  });
}

/** Refusals, tuned forms, unproved rewrites and declined matches, each gathered by its reason without its names. */
function remarkStops(level) {
  const sections = new Map(["Refused by the target", "Chosen by tuning", "Not proved", "Declined"].map((name) => [name, new Map()]));
  const add = (section, title, reason, { tab, stop, repeat = 0, key, side }) => {
    const stops = sections.get(section), kind = `${title} ${reason.replace(/`[^`]*`/g, "")}`;
    if (!stops.has(kind)) stops.set(kind, { section, first: title, second: reason, title, scenes: [], selections: [], reasons: [] });
    const { scenes, selections, reasons } = stops.get(kind);
    scenes.push(indexOf(level).stops[tab][stop].scenes[repeat]);
    selections.push({ key, side });
    reasons.push(reason);
  };
  for (const [id, { declines = [], refusal }] of Object.entries(level.histories)) {
    const home = (refusal || declines.length > 0) && findNode(level, Number(id));
    if (!home) continue;
    for (const [pass, reason] of declines) add("Declined", `${pass} declined ${home.card.op}`, reason, home.place);
    if (refusal) add("Refused by the target", `${home.card.op} ${home.role === "removed" ? "had to go" : REFUSALS[refusal[0]]}`, refusal[1], home.place);
  }
  level.rewrites.forEach(({ pass, verdict, tuned }, index) => {
    const place = indexOf(level).rewrites.get(index + 1);
    if (place && tuned) add("Chosen by tuning", `${pass} as ${tuned[0]}`, `For ${tuned[1] === "*" ? "every layer" : tuned[1]}`, place);
    if (place && verdict && !verdict.startsWith("proved")) add("Not proved", pass, sentence(verdict), place);
  });
  return [...sections.values()].flatMap((stops) => [...stops.values()].sort((a, b) => b.scenes.length - a.scenes.length));
}

/** The same fold in each block of the nearest stack around it, as the attention of each layer. */
function repeatsOfFold(level, fold) {
  const path = outward(level, fold), depth = path.findIndex((outer) => level.folds[outer].stack !== undefined);
  if (depth < 0) return [fold];
  const { stack } = level.folds[path[depth]], plain = (inner) => level.folds[inner].title.replace(/\d/g, "");
  const namesakes = (outer, inner) => foldsIn(level, outer).filter((other) => plain(other) === plain(inner));
  const descend = (outer, inner) => {
    const { parent } = level.folds[inner];
    return namesakes(outer, inner)[namesakes(parent, inner).indexOf(inner)] ?? outer;
  };
  const blocks = foldsBelow(level, stack).filter((other) => level.folds[other].stack === stack);
  return blocks.map((block) => path.slice(0, depth).reduceRight(descend, block));
}
