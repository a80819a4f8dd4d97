// What a user does with the page. These touch only its elements, and throw when it does not answer as it should.

const all = (selector) => [...document.querySelectorAll(selector)];
const one = (selector) => document.querySelector(selector) ?? fail(`nothing matches ${selector}`);
const texts = (selector) => all(selector).map((element) => element.textContent);
const press = (key, target = document.body) => target.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
const click = (element) => element.dispatchEvent(new MouseEvent("click", { bubbles: true }));
const setLevel = (name) => one(`[data-level="${name}"]`).click();
const boxOf = (role, op) =>
  all(`.box.${role}`).find((box) => box.querySelector(".op").textContent === op) ?? fail(`no ${role} ${op}`);

function fail(message) {
  throw new Error(message);
}

function same(found, expected) {
  const [a, b] = [found, expected].map((value) => JSON.stringify(value));
  if (a !== b) fail(`found ${a}, expected ${b}`);
}

function shows(selector, part) {
  const text = one(selector).textContent;
  if (!text.includes(part)) fail(`${selector} lacks ${JSON.stringify(part)}: ${JSON.stringify(text)}`);
}

function type(query) {
  one("#search").value = query;
  one("#search").dispatchEvent(new Event("input"));
}

function isInView(element) {
  const box = element.getBoundingClientRect(), canvas = one("#canvas").getBoundingClientRect();
  return box.top >= canvas.top && box.bottom <= canvas.bottom && box.left >= canvas.left && box.left < canvas.right;
}

/** Visits every stop of every list at every level. */
function visitAll(check = () => {}) {
  for (const level of ["disable", "basic", "extended", "all"]) {
    setLevel(level);
    for (const tab of ["result", "passes", "declined"]) {
      one(`[data-tab="${tab}"]`).click();
      check();
      while (!one("#next").disabled) {
        one("#next").click();
        check();
      }
    }
  }
}

function switchLevels() {
  same(texts("#levels small"), ["5 nodes", "2 nodes", "1 node", "1 node"]);
  same(one('#levels [aria-pressed="true"]').dataset.level, "basic");
  same(texts(".removed .op"), ["Add", "MatMul", "Add", "Identity"]);
  same(texts(".added .op"), ["Gemm"]);
  same(texts(".node.kept .op"), ["Relu", "Relu"]);
  same(all("#scene .link").length, 2);
  same(boxOf("removed", "MatMul").getBoundingClientRect().right < boxOf("added", "Gemm").getBoundingClientRect().left, true);
  shows("#verification", "Same as the original's");
  shows("#portability", "Standard ONNX");

  setLevel("extended");
  same(texts(".added .op"), ["FusedGemm"]);
  shows("#portability", "Not portable: needs ONNX Runtime");
  const chart = all("#chart tbody tr").map((line) => [...line.children].map((cell) => cell.textContent).join(" "));
  for (const line of ["Portable ✓ ✓ ✗ ✗", "All nodes 5 2 1 1", "Add 2 · · ·", "Gemm · 1 · ·", "FusedGemm · · 1 1"]) {
    if (!chart.includes(line)) fail(`the chart lacks ${line}: ${chart}`);
  }

  setLevel("disable");
  same(all(".box.removed, .box.added").length, 0);
  visitAll();
}

function stepThroughPasses() {
  setLevel("extended");
  one('[data-tab="passes"]').click();
  same(one("#previous").disabled, true);
  const seen = [];
  for (;;) {
    seen.push([one("#title").textContent.split(":")[0], texts(".removed .op").join(), texts(".added .op").join()]);
    if (one("#next").disabled) break;
    press("ArrowRight");
  }
  same(seen, [
    ["constant-folding", "Add", ""],
    ["identity", "Identity", ""],
    ["matmul-add", "MatMul,Add", "Gemm"],
    ["gemm-activation", "Gemm,Relu", "FusedGemm"],
  ]);
  // The Gemm is in neither the original nor the result.
  click(boxOf("removed", "Gemm"));
  shows("#remarks", "Made by matmul-add");
  shows("#remarks", "Removed by gemm-activation");
  one("#remarks .jump").click();
  same(texts(".added .op"), ["Gemm"]);
}

function clickForDetails() {
  setLevel("extended");
  click(boxOf("added", "FusedGemm"));
  for (const part of ["com.microsoft", "float[N,4]", "float[N,3]", 'activation"Relu"', "float[3] = [1.5, 2.5, 3.5]"]) {
    shows("#panel", part);
  }
  same(texts(".removed.related .op"), ["MatMul", "Add", "Relu"]);
  same(texts("#relatives small"), ["product", "sum", "active"]);
  one("#relatives .row").click();
  same(texts(".selected .name"), ["product"]);
  same(texts("#relatives .row span span"), ["FusedGemm"]);
  press("Escape");
  one("#chart");
}

function panZoomAndTheme() {
  const place = () => one(".box rect").getBoundingClientRect(), start = place();
  const pointer = (kind, clientX) => one("#canvas").dispatchEvent(new PointerEvent(kind, { clientX, bubbles: true }));
  pointer("pointerdown", 400);
  pointer("pointermove", 450);
  pointer("pointerup", 450);
  one("#canvas").dispatchEvent(new WheelEvent("wheel", { deltaY: 20 }));
  same([place().left - start.left, place().top - start.top].map(Math.round), [50, -20]);
  one("#canvas").dispatchEvent(new WheelEvent("wheel", { deltaY: -20, ctrlKey: true }));
  same(place().width > start.width * 1.1, true);
  one("#fit").click();
  same(all(".box rect").every(isInView), true);

  const background = () => getComputedStyle(document.body).backgroundColor, first = background();
  one("#theme").click();
  same([first, background()].sort(), ["rgb(255, 255, 255)", "rgb(26, 30, 38)"]);
}

function readRefusal() {
  one('[data-tab="declined"]').click();
  shows("#title", "matmul-add declined Add");
  shows("#remarks", "is also");
  one(".selected .flag");
}

function browseLayers(layers) {
  // The whole graph is too large, so the page opens at the commonest change.
  shows("#title", "Gemm, from MatMul, Add");
  shows("#repeat", `1 of ${layers}`);
  same(texts(".node.context .op"), ["Erf", "Erf"]);
  one("#previous-repeat").click();
  same(texts(".removed .name"), [`product${layers - 1}`, `sum${layers - 1}`]);

  type("SUM77");
  same(texts("#results .count"), ["removed", "new"]);
  press("Enter", one("#search"));
  same(texts(".selected .name"), ["sum77"]);
  same(texts(".match .op"), ["Add", "Gemm"]);
  same(isInView(one(".selected rect")), true);

  type("erf h78");
  one("#results .row").click();
  shows("#remarks", "No rewrite touched it");
  type("no such node");
  shows("#results", "0 matches");
  visitAll(() => all(".box").length <= 100 || fail("the scene is too large to read"));
}

function keepNamesAsText(name) {
  const scripts = all("script").length;
  type(name.slice(0, 9));
  one("#results .row").click();
  same(one("#node-name").textContent, name);
  visitAll(() => all(".box").forEach((box) => {
    click(box);
    same([all("script").length, all("img").length, window.escaped], [scripts, 0, undefined]);
  }));
}

function readWhyNothingRan() {
  shows("#verification", "Not compared");
  shows("#verification", "Mystery");
  shows("#portability", "Not portable");
  same(texts(".removed .op"), ["Identity"]);
}

function followSubgraphs() {
  same(texts(".removed .op").sort(), ["Identity"]);
  click(boxOf("removed", "Identity"));
  shows("#panel", "In then_branch of If");
  visitAll();
}
