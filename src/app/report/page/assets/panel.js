// The right-hand panel: the verdicts and the operator chart, or the details of the selected node.

const section = (title, ...content) => [html("h3", {}, title), content];
const paragraph = (text, kind = "") => html("p", { class: kind }, prose(text));
const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const shortName = (operator) => operator.replace(/^com\.microsoft\./, "");

function showSummary(level) {
  const { summary, wording, hints } = level;
  if (level.panel?.isConnected) return;
  level.panel ??= html("div", {},
    section(`Outputs at level ${summary.level}`, html("div", { id: "verification" }, verificationLines(level))),
    summary.proof && section("Proof", html("div", { id: "proof" }, proof(level))),
    section("Portability", html("div", { id: "portability" }, portability(level))),
    hints.length > 0 && section("Hints", hints.map((hint) => paragraph(sentence(hint)))),
    section("Operators by level", chart(level)),
    section("Weights", paragraph(`${report.levels[0].wording.weights} before, ${wording.weights} after`)));
  setChildren(byId("panel"), level.panel);
}

/** A mark, its colour, and the words for a level's outputs. */
function outputVerdict({ verification }) {
  switch (verification?.verdict) {
    case "same": return ["✓", "good", "Same as the original's"];
    case "different": return ["✗", "bad", "Different from the original's"];
    case undefined: return ["?", "caution", "Not compared"];
    default: return ["?", "caution", "No verdict"];
  }
}

const portableVerdict = ({ portability }) =>
  (portability.portable ? ["✓", "good", "Standard ONNX"] : ["✗", "caution", "Not portable"]);
const verdictLine = ([mark, kind, words], rest = "") => html("p", { class: `verdict ${kind}` }, `${mark} ${words}${rest}`);

function verificationLines({ summary, wording }) {
  const { verification, unverified } = summary, headline = verdictLine(outputVerdict(summary));
  if (!verification) {
    const why = unverified ? `The model could not be run: ${unverified}` : "The report was written with `--no-verify`.";
    return [headline, paragraph(why, "muted")];
  }
  const method = `Run on ${verification.engine}, with ${counted(verification.trials.length, "set")} of inputs.`;
  const cause = sentence(wording.verification.replace(/^(the same outputs|no verdict|different): /, ""));
  const lines = [`${cause}. ${method}`, ...verification.notes.map(sentence)];
  return [headline, lines.map((text) => paragraph(text, "muted"))];
}

/** The counts, and for each pass how many rewrites got each verdict. */
function proof({ summary, wording, rewrites, verdicts }) {
  const { refuted, skipped } = summary.proof;
  const mark = refuted ? ["✗", "bad"] : skipped ? ["?", "caution"] : ["✓", "good"];
  const byPass = new Map(rewrites.map((pass) => [pass, new Map()]));
  rewrites.forEach((pass, index) => byPass.get(pass).set(verdicts[index], (byPass.get(pass).get(verdicts[index]) ?? 0) + 1));
  const line = ([pass, counts]) => `${pass}: ${[...counts].map(([verdict, count]) => `${number(count)} ${verdict}`).join(", ")}`;
  return [
    verdictLine([...mark, wording.proof]),
    wording.refutation && paragraph(wording.refutation),
    [...byPass].map((entry) => paragraph(line(entry), "muted")),
  ];
}

function portability({ summary, wording }) {
  const { portable, operators, faults, notes } = summary.portability;
  const byObjection = new Map(wording.objections.map((objection) => [objection, []]));
  operators.forEach(({ operator, nodes }, index) => byObjection.get(wording.objections[index]).push(`\`${shortName(operator)}\`\u00a0×${nodes}`));
  const objections = [...byObjection].map(([objection, names]) => `${sentence(objection)}: ${names.join(", ")}`);
  const grounds = portable ? ["Every operator is standard at its opset."] : objections;
  return [
    verdictLine(portableVerdict(summary), portable ? "" : `: needs ${wording.needs}`),
    [...grounds, ...faults, ...notes].map((text) => paragraph(text, "muted")),
  ];
}

function chart(current) {
  const tables = report.levels.map((level) => new Map(Object.entries(level.summary.operators)));
  const countsOf = (name) => tables.map((table) => table.get(name) ?? 0);
  const rows = [...new Set(tables.flatMap((table) => [...table.keys()]))].map((name) => ({ name, counts: countsOf(name) }));
  rows.sort((a, b) => Math.max(...b.counts) - Math.max(...a.counts));
  const longest = Math.max(...(rows[0]?.counts ?? []), 1), totals = report.levels.map((level) => level.summary.nodes);

  const cells = (tag, content) =>
    report.levels.map((level, index) => html(tag, { class: level === current ? "current" : "" }, content(level, index)));
  const meter = (count, most) =>
    html("div", { class: count ? "meter" : "meter none", style: `--share: ${(100 * count) / most}%` }, count ? number(count) : "·");
  const bars = (name, counts, most) => html("tr", {},
    html("th", { class: "clipped", title: name }, shortName(name)),
    cells("td", (_, index) => meter(counts[index], most)));
  const marks = (name, judge) => html("tr", { class: "marks" }, html("th", {}, name), cells("td", ({ summary }) => {
    const [mark, kind, words] = judge(summary);
    return html("b", { class: kind, title: words }, mark);
  }));
  return html("table", { id: "chart" },
    html("thead", {}, html("tr", {}, html("th"), cells("th", (level) => level.summary.level))),
    html("tbody", {},
      marks("Same outputs", outputVerdict),
      marks("Portable", portableVerdict),
      bars("All nodes", totals, Math.max(...totals, 1)),
      rows.map(({ name, counts }) => bars(name, counts, longest))));
}

function showDetails(level, card, role, { go, close }) {
  const attributes = card.attributes?.map(([name, value]) => [html("dt", {}, name), html("dd", {}, html("code", {}, value))]);
  const home = role === "context" && card.id !== null && indexOf(level).homes.get(card.id);
  setChildren(byId("panel"),
    html("div", { class: "panel-head" },
      html("div", {}, html("h2", {}, card.op), html("p", { id: "node-name" }, card.name)),
      html("button", { class: "tool", id: "close", title: "Back to the summary (Esc)", click: close }, "×")),
    card.domain && html("p", { class: "muted" }, `Domain ${card.domain}`),
    card.scope && paragraph(`In ${card.scope}`, "muted"),
    home && html("button", { class: "jump", click: () => go(home.place) }, "Go to its own neighbourhood"),
    card.id !== null && section("Remarks", html("div", { id: "remarks" }, remarks(level, card, go))),
    card.inputs.length > 0 && section("Inputs", card.inputs.map(operand)),
    card.outputs.length > 0 && section("Outputs", card.outputs.map(operand)),
    attributes && section("Attributes", html("dl", {}, attributes)),
    relatives(level, card, go));
  byId("panel").scrollTop = 0;
}

function operand(slot) {
  if (slot === null) return html("div", { class: "operand muted" }, "omitted");
  const { name, type, weight } = report.values[slot];
  const about = `${type || "unknown type"}${weight ? ` = ${weight}` : ""}`;
  return html("div", { class: "operand" }, name, weight !== undefined && html("small", {}, " weight"), html("code", {}, about));
}

function remarks(level, card, go) {
  const { made, removed, kin, declines = [] } = historyOf(level, card);
  const byRewrite = (verb, rewrite) => {
    const place = indexOf(level).rewrites.get(rewrite), words = `${level.rewrites[rewrite - 1]}, rewrite #${rewrite}`;
    return html("p", {}, `${verb} by `, place ? html("button", { class: "jump", click: () => go(place) }, words) : words,
      level.verdicts[rewrite - 1] && ` (${level.verdicts[rewrite - 1]})`);
  };
  return [
    made && byRewrite("Made", made),
    removed && byRewrite("Removed", removed),
    removed && !made && !kin && paragraph("No node took its place.", "muted"),
    !made && !removed && paragraph("No rewrite touched it."),
    declines.map(([pass, reason]) => html("p", {}, html("b", { class: "caution" }, `${pass} declined: `), prose(reason))),
  ];
}

/** The sources of a new node, or the heirs of a removed one. */
function relatives(level, card, go) {
  const { made, kin } = historyOf(level, card), { homes } = indexOf(level);
  if (!kin) return null;
  const found = kin.map((id) => homes.get(id)).filter(Boolean);
  const rows = found.map(({ card, place }) => row({ first: card.op, second: card.name, click: () => go(place) }));
  return section(made ? `Comes from ${counted(found.length, "node")}` : "Became", html("div", { id: "relatives" }, rows));
}
