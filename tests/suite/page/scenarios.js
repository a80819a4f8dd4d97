// What users do with the page. Each throws when the page does not answer as it should.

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
  setTab("passes");
  same(one("#previous").ariaDisabled, "true");
  const seen = [];
  for (;;) {
    seen.push([one("#title").textContent.split(":")[0], texts(".removed .op").join(), texts(".added .op").join()]);
    if (isLast()) break;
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
  shows("#remarks", "Fused into FusedGemm, by gemm-activation");
  one("#remarks a").click();
  same(texts(".added .op"), ["Gemm"]);
}

function clickForDetails() {
  setLevel("extended");
  click(boxOf("added", "FusedGemm"));
  for (const part of ["com.microsoft", "float[N,4]", "float[N,3]", 'activation"Relu"', "float[3] = [1.5, 2.5, 3.5]"]) {
    shows("#panel", part);
  }
  same(texts(".removed.related .op"), ["MatMul", "Add", "Relu"]);
  same(texts("#sources small"), ["product", "sum", "active"]);
  one("#sources .row").click();
  same(texts(".selected .name"), ["product"]);
  same(texts("#heirs .row span span"), ["FusedGemm"]);
  one("#outputs a").click();
  same(texts(".selected .name"), ["sum"]);
  all("#inputs a").at(-1).click();
  same(texts(".selected .name"), ["shift"]);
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
  setTab("remarks");
  shows("#title", "matmul-add declined Add");
  shows("#remarks", "is also");
  one(".selected .flag");
  setTab("graph");
  lookUp("is also used");
  shows("#title", "matmul-add declined Add");
}

function browseLayers(layers) {
  same(texts(".fold .op"), [`MatMul, Add, Erf ×${layers}`, `Gemm, Erf ×${layers}`]);
  same(all(".box rect").every(isInView), true);
  setTab("changes");
  shows("#title", "Gemm, from MatMul, Add");
  shows("#repeat", `1 of ${layers}`);
  same(texts(".node.context .op"), ["Erf", "Erf"]);
  one("#previous-repeat").click();
  same(texts(".removed .name"), [`product${layers - 1}`, `sum${layers - 1}`]);
  type("h7");
  press("Enter", one("#search"));
  same(all(".box").length <= 20, true);
}

async function openScopesAndGoBack() {
  openBox("changed", "layers ×30");
  openBox("changed", "layers.0 … layers.6");
  click(boxOf("changed", "layers.3"));
  shows("#inventory", "Gemm·1");
  click(boxOf("changed", "layers.3"));
  same([texts(".removed .op"), texts(".added .op"), texts("#subtitle a").slice(0, 2)], [["MatMul", "Add"], ["Gemm"], ["Whole model", "layers"]]);
  one("#next-repeat").click();
  same(texts("#title, #repeat"), ["layers.4", "5 of 30"]);

  await travel(-1);
  shows("#title", "layers.3");
  await travel(-1);
  same(texts(".selected .op"), ["layers.3"]);
  await travel(-2);
  shows("#title", "Whole model");
  await travel(1);
  same(one("#title").textContent, "layers");
}

function seeWhatIsLeft() {
  same([texts(".fold .op"), texts(".node.kept .op"), all("#scene .edge").length], [["Erf, Identity ×4"], Array(4).fill("Erf"), 7]);
  click(boxOf("changed", "Erf, Identity ×4"));
  same(texts("#inventory tbody tr"), ["Identity36·", "Erf44"]);
}

function searchEverything() {
  type("SUM77");
  same(texts("#results .count"), ["removed", "new"]);
  press("Enter", one("#search"));
  same([texts(".selected .name"), texts(".match .op"), isInView(one(".selected rect"))], [["sum77"], ["Add", "Gemm"], true]);

  type("erf h");
  shows("#results", "120 matches");
  one("#results .more").click();
  all("#results .row").at(-1).click();
  same(texts(".selected .name"), ["h120"]);
  shows("#remarks", "No rewrite touched it");

  type("matmul-add");
  shows("#results", "361 matches");
  press("Enter", one("#search"));
  shows("#title", "matmul-add: MatMul, Add → Gemm");

  // Neither the matches of another level nor those of an earlier query are opened.
  type("gemm");
  setLevel("disable");
  const title = one("#title").textContent;
  press("Enter", one("#search"));
  shows("#results", "0 matches");
  type("sum3");
  lookUp("");
  same(one("#title").textContent, title);
}

function keepSelectionAndView() {
  const spot = () => ["x", "y", "width"].map((name) => Math.round(one(".selected rect").getBoundingClientRect()[name]));
  click(boxOf("added", "Gemm"));
  one("#zoom-in").click();
  const before = spot();
  setLevel("extended");
  same([texts(".selected .op"), spot()], [["FusedGemm"], before]);
  resize(1200);
  same([texts(".selected .op"), spot()[2], isInView(one(".selected rect"))], [["FusedGemm"], before[2], true]);

  setTab("changes");
  click(boxOf("removed", "MatMul"));
  setLevel("basic");
  same(texts("#title, .selected .name"), ["Gemm, from Add ×2, MatMul", "product"]);
}

function useTheKeyboard() {
  const focused = () => document.activeElement.querySelector(".op")?.textContent;
  press("g");
  for (const key of ["ArrowDown", "Enter", "Enter", "ArrowDown"]) press(key);
  same([one("#title").textContent, focused()], ["layers.0 … layers.6", "layers.1"]);
  for (const key of "++++") press(key);
  for (const key of Array(4).fill("ArrowDown")) press(key);
  same([focused(), isInView(one(".selected rect"))], ["layers.5", true]);
  press("Enter");
  press("Backspace");
  same(focused(), "layers.5");
  same(all('#scene [tabindex="0"]').length, 1);

  for (const selector of ['[data-level="all"]', '[data-tab="graph"]', "#list .row"]) {
    one(selector).focus();
    one(selector).click();
    same(document.activeElement === one(selector), true);
  }
  press("ArrowDown");
  same(document.activeElement.textContent.includes("layers ×30"), true);
}

function fitANarrowScreen() {
  resize(390);
  click(boxOf("changed", "layers ×30"));
  for (const selector of ["#legend", "#node-name", "#panel", "#levels", "#search", "#theme", "#fit", "#menu"]) {
    if (!isOnPage(selector)) fail(`${selector} is out of sight`);
  }
  same([isInView(one(".selected rect")), one(".selected rect").getBoundingClientRect().width > 80], [true, true]);
  one("#menu").click();
  all("#list .row")[1].click();
  same([one("#title").textContent, isOnPage("nav")], ["layers", false]);
}

function readTimes(engine) {
  shows("#times", engine);
  one('#colours [data-colour="time"]').click();
  const captions = all(".box.kept").filter((box) => box.textContent.includes("MatMul")).map((box) => box.querySelector(".name").textContent);
  same(captions.map((caption) => /^[\d.]+ [µm]?s · [\d.]+%$/.test(caption)), [true, true]);
  const fill = (op) => getComputedStyle(boxOf("kept", op).querySelector("rect")).fill;
  same(fill("MatMul") === fill("Erf"), false);
  click(boxOf("kept", "MatMul"));
  shows("#time", "Before");
  shows("#time", "After");
}

function readRemarks() {
  shows("#times", "Not measured");
  shows("#tuning", "square-as-product");
  shows("#portability", "Det");
  shows("#proof", "1 proved");
  boxOf("kept", "Det").querySelector(".flag.refused") ?? fail("Det has no flag");
  click(boxOf("added", "Mul"));
  one(".selected .flag.tuned");
  shows("#remarks", "Tuning chose product");
  one('#colours [data-colour="proof"]').click();
  same(texts(".box.proved .op"), ["Pow", "Mul"]);
  setTab("remarks");
  same(texts("#list h3").slice(0, 2), ["Refused by the target", "Chosen by tuning"]);
  shows("#remarks", "On coreml it must run on the CPU");
}

function readFates() {
  const fates = {
    second: ["Merged with Erf", "first"],
    there: ["Cancelled"],
    back: ["Cancelled"],
    scaled: ["Rewritten as Neg", "back"],
    spurned: ["In a branch that is never taken"],
    idle: ["Dead"],
    taken: ["Copied out of its body as Tanh", "chosen"],
  };
  for (const [name, [words, ...heirs]] of Object.entries(fates)) {
    lookUp(name);
    shows("#remarks", words);
    same([name, texts("#heirs small")], [name, heirs]);
  }
  lookUp("first");
  same(texts("#duplicates small"), ["second"]);
  visitAll();
}

function compareSizes() {
  const sizes = all(".box.kept").filter((box) => box.textContent.includes("Abs")).map((box) => box.querySelector(".shape").textContent);
  same([/\?\d/.test(sizes[0]), sizes[1]], [true, sizes[0]]);
}

function readDifferentOutputs() {
  shows("#verification", "Different from");
  same(all("#levels button").map((button) => button.textContent.includes("✗")), [false, true, true, true]);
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

function openBranches() {
  same(texts(".changed .name"), ["3 nodes", "2 nodes"]);
  openBox("changed", "If");
  same(texts(".fold.kept .op"), ["else_branch", "else_branch"]);
  openBox("changed", "then_branch");
  click(boxOf("removed", "Identity"));
  shows("#panel", "In then_branch of If");
  visitAll();
}

function openLoop() {
  same(texts(".added .op"), ["Sqrt"]);
  openBox("changed", "Loop");
  same([texts(".removed .op"), texts(".added .op")], [["Sqrt", "Identity"], []]);
  click(boxOf("removed", "Sqrt"));
  one("#heirs .row").click();
  same(texts("#title, .selected .op"), ["Whole model", "Sqrt"]);
  visitAll();
}

function openFunctions() {
  same(texts(".added .op"), ["from Once", "Erf", "Erf"]);
  openBox("removed", "Once");
  same([texts(".node.removed .op"), texts(".added .op")], [["Identity", "Tanh"], ["Tanh"]]);
  one("#up").click();
  openBox("removed", "Twice");
  click(boxOf("removed", "Erf"));
  same(texts("#heirs small"), ["b", "y"]);
  visitAll();
}
