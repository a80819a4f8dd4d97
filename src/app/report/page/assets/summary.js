// The panel while nothing is selected: the verdicts, the times, and the operator chart.

const shortName = (operator) => operator.replace(/^com\.microsoft\./, "");

function showSummary(level) {
  const { summary, wording, hints } = level;
  if (level.panel?.isConnected) return;
  level.panel ??= html("div", {},
    section(`Outputs at level ${summary.level}`, html("div", { id: "verification" }, verificationLines(level))),
    section("Time of one run", html("div", { id: "times" }, timeLines(level))),
    summary.proof && section("Proof", html("div", { id: "proof" }, proof(level))),
    section(report.target === "any" ? "Portability" : `Target ${report.target}`, html("div", { id: "portability" }, portability(level))),
    report.tuning.length > 0 && section("Tuning", html("div", { id: "tuning" }, paged(report.tuning, choiceLine, 6))),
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
  (portability.portable ? ["✓", "good", report.target === "any" ? "Standard ONNX" : "It runs there"] : ["✗", "caution", "Not portable"]);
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

/** The sums before and after, how they were measured, and the slowest nodes of the result. */
function timeLines(level) {
  const { method, failure } = report.timings, [before, after] = [0, 1].map((side) => timesOf(level, side));
  if (!after) return paragraph(failure ? `Not measured: ${failure}` : "Not measured.", "muted");
  const [was, is] = [before, after].map(totalOf), engine = method.engine === "ort" ? "ONNX Runtime" : "the native engine";
  const inputs = method.shapes.slice(0, 3).map(([name, shape]) => `\`${name}\` ${shape}`).join(", ");
  const others = method.shapes.length > 3 ? ` and ${method.shapes.length - 3} more` : "";
  const slowest = Object.entries(after.nodes).sort(([, a], [, b]) => b - a).map(([id, seconds]) => [findNode(level, Number(id), 1), seconds]);
  const line = ([home, seconds]) => linkRow(home.place, { first: home.card.op, second: home.card.name, note: duration(seconds) });
  return [
    paragraph(`${duration(was)} before, ${duration(is)} after`, "verdict"),
    paragraph(`Summed over the nodes, in ${engine} on ${counted(method.threads, "thread")} with its optimizer off${inputs && `, for ${inputs}${others}`}.`, "muted"),
    before.elsewhere + after.elsewhere > 0 &&
      paragraph(`Of that, ${duration(before.elsewhere)} and ${duration(after.elsewhere)} are in operators that it expands itself, and show on no node.`, "muted"),
    paged(slowest.filter(([home]) => home), line, 3),
  ];
}

function choiceLine({ pass, layer, form }) {
  return paragraph(form === "off" ? `Leaves out ${pass}` : `${pass} as \`${form}\`, for ${layer === "*" ? "every layer" : layer}`);
}

/** The counts, and for each pass how many rewrites got each verdict. */
function proof({ summary, wording, rewrites }) {
  const { refuted, skipped } = summary.proof;
  const mark = refuted ? ["✗", "bad"] : skipped ? ["?", "caution"] : ["✓", "good"];
  const byPass = new Map(rewrites.map(({ pass }) => [pass, new Map()]));
  for (const { pass, verdict } of rewrites) byPass.get(pass).set(verdict, (byPass.get(pass).get(verdict) ?? 0) + 1);
  const line = ([pass, counts]) => `${pass}: ${[...counts].map(([verdict, count]) => `${number(count)} ${verdict}`).join(", ")}`;
  return [
    verdictLine([...mark, wording.proof]),
    wording.refutation && paragraph(wording.refutation),
    [...byPass].map((entry) => paragraph(line(entry), "muted")),
  ];
}

function portability({ summary, wording }) {
  const { portable, operators, faults, notes } = summary.portability;
  if (report.target !== "any") {
    const gap = ({ consequence, reason, nodes }) => paragraph(`${counted(nodes.length, "node")} ${REFUSALS[consequence]}: ${reason}`);
    const remarks = [...faults, ...notes].map((text) => paragraph(text, "muted"));
    return [verdictLine(portableVerdict(summary)), summary.portability.gaps.map(gap), remarks];
  }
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
