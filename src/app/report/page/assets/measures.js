// What colours and flags a box: time, proof and remarks. A fold has the sum or the worst of what is inside it.

const VERDICTS = [undefined, "proved", "tested", "skipped"];
const FLAGS = { declined: "declined", refused: "refused by the target", tuned: "tuned" };

const timesOf = (level, side) => report.timings.graphs[side && report.levels.indexOf(level) + 1];
const totalOf = (times) => (times.total ??= Object.values(times.nodes).reduce((sum, seconds) => sum + seconds, times.elsewhere));

function duration(seconds) {
  const [factor, unit] = seconds >= 1 ? [1, "s"] : seconds >= 1e-3 ? [1e3, "ms"] : [1e6, "µs"];
  return `${Number((seconds * factor).toPrecision(3))} ${unit}`;
}

function timeText(level, side, seconds) {
  const share = (100 * seconds) / (totalOf(timesOf(level, side)) || 1);
  return `${duration(seconds)} · ${share.toFixed(share < 9.95 ? 1 : 0)}%`;
}

/** For each new node, the worst verdict on the rewrites that led to it. Its forebears come before it. */
function inheritedVerdicts(level) {
  const worst = new Map();
  for (const [id, { made, from = [] }] of Object.entries(level.histories)) {
    if (made) worst.set(Number(id), from.reduce((rank, node) => Math.max(rank, worst.get(node) ?? 0), rankOf(level, made)));
  }
  return worst;
}

const rankOf = (level, rewrite) => VERDICTS.indexOf(level.rewrites[rewrite - 1].verdict?.match(/\w+/)[0]);

function measureNode(level, id, side) {
  const { declines, refusal } = historyOf(level, id), rewrites = rewritesOf(level, id);
  level.worst ??= inheritedVerdicts(level);
  return {
    seconds: timesOf(level, side)?.nodes[id] ?? 0,
    rank: rewrites.reduce((rank, rewrite) => Math.max(rank, rankOf(level, rewrite)), level.worst.get(id) ?? 0),
    declined: Boolean(declines),
    refused: Boolean(refusal),
    tuned: rewrites.some((rewrite) => level.rewrites[rewrite - 1].tuned),
  };
}

function measureFolds(level, side) {
  const sums = level.folds.map(() => ({ seconds: 0, rank: 0 }));
  for (const { card, place } of indexOf(level).sides[side].homes.values()) {
    if (card.kind !== "node") continue;
    const own = measureNode(level, card.id, side);
    for (const sum of outward(level, card.caption === undefined ? place.stop : card.fold).map((fold) => sums[fold])) {
      sum.seconds += own.seconds;
      sum.rank = Math.max(sum.rank, own.rank);
      for (const flag of Object.keys(FLAGS)) sum[flag] ||= own[flag];
    }
  }
  return sums;
}

function measureFold(level, fold, side) {
  level.sums ??= [0, 1].map((each) => measureFolds(level, each));
  return level.sums[side][fold];
}

/** Undefined for a port. A new node has its time in the result, on whichever side of a rewrite it is drawn. */
function measure(level, { card, side }) {
  if (card.caption !== undefined && card.fold !== undefined) return measureFold(level, card.fold, side);
  return card.kind === "node" ? measureNode(level, card.id, isNew(card.id) ? 1 : side) : undefined;
}
