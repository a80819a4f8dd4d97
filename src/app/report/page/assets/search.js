// Finding nodes by their name, their operator or a tensor that they touch.

const RESULTS_SHOWN = 60;
const FATES = { removed: "removed", added: "new", kept: "kept" };

/** A test for cards that hold every word of the query. An empty query matches none. */
function matcher() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  return (card) => {
    if (words.length === 0) return false;
    // A computed input would bring up every reader of a node along with it.
    const tensors = [...valuesOf(card.outputs), ...valuesOf(card.inputs).filter((value) => value.weight !== undefined)];
    card.searchText ??= [card.op, card.name, ...tensors.map((value) => value.name)].join("\n").toLowerCase();
    return words.every((word) => card.searchText.includes(word));
  };
}

function showResults(level, go) {
  const query = byId("search").value.trim().toLowerCase(), isMatch = matcher();
  const found = [...indexOf(level).homes.values()].filter(({ card, place }) => place.tab === "result" && isMatch(card));
  const isExact = ({ card }) => card.name.toLowerCase() === query || card.op.toLowerCase() === query;
  found.sort((a, b) => isExact(b) - isExact(a) || a.card.id - b.card.id);
  const result = ({ card, role, place }) => {
    const click = () => {
      hideResults();
      byId("search").blur();
      go(place);
    };
    return row({ first: card.op, second: card.name, note: card.id !== null && FATES[role], click });
  };
  const cut = found.length > RESULTS_SHOWN ? `; the first ${RESULTS_SHOWN} are listed` : "";
  setChildren(byId("results"), html("p", {}, counted(found.length, "match", "matches") + cut), found.slice(0, RESULTS_SHOWN).map(result));
  byId("results").hidden = query === "";
}

function hideResults() {
  byId("results").hidden = true;
}

/** Enter takes the first result, and the arrow keys walk through them. */
function steerResults(event) {
  const rows = [...byId("results").querySelectorAll(".row")], at = rows.indexOf(document.activeElement);
  if (event.key === "Enter" && at < 0) rows[0]?.click();
  else if (event.key === "ArrowDown") rows[at + 1]?.focus();
  else if (event.key === "ArrowUp") (rows[at - 1] ?? byId("search")).focus();
  else return;
  event.preventDefault();
}
