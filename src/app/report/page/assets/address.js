// The address, which holds the view so that it can be linked to, and so that Back returns to the last one.

let addressTimer = null;

function addressOf({ level = state.level, tab, stop = 0, repeat, key, side }) {
  const colour = state.colour === "changes" ? undefined : state.colour, { theme } = document.documentElement.dataset;
  const fields = { level: level.summary.level, tab, stop, repeat: repeat || undefined, key, side: key && side, colour, theme };
  return `#${new URLSearchParams(Object.entries(fields).filter(([, value]) => value !== undefined))}`;
}

/** `how` is `pushState` or `replaceState`. */
function writeAddress(how) {
  clearTimeout(addressTimer);
  addressTimer = null;
  try {
    if (location.hash !== addressOf(state)) history[how](null, "", addressOf(state));
  } catch {
    // A sandboxed frame has no address to write to.
  }
}

/** Browsers limit how often the address may change, and a held key would pass that limit. */
function amendAddress() {
  clearTimeout(addressTimer);
  addressTimer = setTimeout(() => writeAddress("replaceState"), 200);
}

function readAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const integer = (name) => (/^\d+$/.test(fields.get(name)) ? Number(fields.get(name)) : undefined);
  const among = (name, values) => values.find((value) => value === fields.get(name));
  const named = (name) => report.levels.find((level) => level.summary.level === name);
  return {
    level: named(fields.get("level")) ?? named(report.start),
    tab: among("tab", Object.keys(TABS)) ?? "graph",
    stop: integer("stop"),
    repeat: integer("repeat"),
    key: fields.get("key") ?? undefined,
    side: integer("side"),
    colour: among("colour", COLOURS) ?? "changes",
    theme: among("theme", ["light", "dark"]),
  };
}

/** A link to a place. With a modifier key, the browser opens it elsewhere. */
function link(place, content, attributes = {}) {
  const click = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(place);
  };
  return html("a", { href: addressOf(place), click, ...attributes }, content);
}

const linkRow = (place, texts, attributes = {}) => link(place, rowContent(texts), { class: "row", ...attributes });

/** The place of a box: in the picture that is shown if it is there, and else at its home. */
function nearest({ place }) {
  const box = drawing?.find(place.key, place.side), isHere = box && (box.role !== "context" || !place.tab);
  return isHere ? { tab: state.tab, stop: state.stop, repeat: state.repeat, key: box.key, side: box.side } : place;
}
