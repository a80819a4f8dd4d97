// The level switch, and the list of stops.

const TABS = { result: "Result", passes: "Passes", declined: "Declined" };
const WHEN_EMPTY = {
  result: "The graph has no nodes.",
  passes: "No pass changed anything at this level.",
  declined: "No pass declined anything at this level.",
};

function showLevels(current, choose) {
  setChildren(byId("levels"), report.levels.map((level) => {
    const { level: name, nodes, verification } = level.summary;
    return html("button", { "aria-pressed": level === current, "data-level": name, click: () => choose(level) },
      name,
      html("small", {}, counted(nodes, "node"), verification?.verdict === "different" && html("b", { class: "bad" }, " ✗")));
  }));
}

function showSidebar({ level, tab, stop: current }, go) {
  const { stops } = indexOf(level);
  const counts = { result: level.changes.length, passes: level.steps.length, declined: stops.declined.length };
  setChildren(byId("tabs"), Object.entries(TABS).map(([name, label]) =>
    html("button", { "aria-pressed": name === tab, "data-tab": name, click: () => go({ tab: name }) },
      `${label} `, html("small", {}, counts[name]))));

  const list = stops[tab], openStep = list[current]?.step;
  const rows = list.map((stop, index) => {
    const previous = list[index - 1], click = () => go({ tab, stop: index }), { step, first, second, scenes } = stop;
    const note = scenes.length > 1 && `×${number(scenes.length)}`;
    return [
      stop.section !== previous?.section && html("h3", {}, stop.section),
      step !== previous?.step && stepRow(step, index === current && !first, click),
      first && step === openStep && row({ first, second, note, current: index === current, nested: !!step, click }),
    ].map((part) => part || null);
  });
  const hadFocus = byId("list").contains(document.activeElement);
  setChildren(byId("list"), list.length ? rows : html("p", {}, WHEN_EMPTY[tab]));
  const shown = byId("list").querySelector('[aria-current="true"]');
  shown?.scrollIntoView({ block: "nearest" });
  if (hadFocus) shown?.focus();
}

function stepRow(step, current, click) {
  const second = `${counted(step.rewrites, "rewrite")}, ${signed(step.balance)} ${Math.abs(step.balance) === 1 ? "node" : "nodes"}`;
  const button = row({ first: step.pass, second, current, click });
  button.dataset.pass = step.pass;
  return button;
}
