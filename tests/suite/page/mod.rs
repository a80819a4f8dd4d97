//! `graphwright report`: its files, and its page in a browser.

mod browser;
mod files;

use std::process::{Command, Output};

use graphwright::ir::Model;
use graphwright::tune::Choices;
use serde_json::json;
use tempfile::TempDir;

use crate::support::{assert_contains, model};

const DENSE: &str = "g (float[N,4] x) => (float[N,3] y)
    <float[4,3] w = {1, 2, 3, 4, 5, 6, 7, 8, 9, 1, 2, 3}, float[3] a = {1, 2, 3}, float[3] b = {0.5, 0.5, 0.5}> {
    shift = Add(a, b)  product = MatMul(x, w)  sum = Add(product, shift)  active = Relu(sum)  y = Identity(active)
}";

/// A Loop whose body has an Identity to lose, and a Sqrt that is the same in every iteration.
const LOOP: &str =
    "g (float[2] x, float[2] z) => (float[2] y) <int64 trips = {3}, bool go = {1}> { y = Loop(trips, go, x) <
    body = b (int64 i, bool again, float[2] sum) => (bool still, float[2] next) {
        still = Identity(again)  root = Sqrt(z)  copy = Identity(sum)  next = Add(copy, root) }> }";

/// One function that is called once, and one that is called twice.
const FUNCTIONS: &str = r#"<ir_version: 8, opset_import: ["" : 17, "local" : 1]>
    g (float[2] x) => (float[2] y) { a = local.Once(x)  b = local.Twice(a)  y = local.Twice(b) }
    <domain: "local", opset_import: ["" : 17]> Once (p) => (q) { copy = Identity(p)  q = Tanh(copy) }
    <domain: "local", opset_import: ["" : 17]> Twice (p) => (q) { q = Erf(p) }"#;

const AWKWARD: &str = "</script><img src=x onerror=\"escaped=1\"><!--<script> '`&lt;\\N\" /* data */ ]]>\u{2028}😀";

/// A folder that holds a model as `model.onnx`.
struct Folder(TempDir);

impl Folder {
    fn with(model: &Model) -> Folder {
        let folder = TempDir::new().unwrap();
        graphwright::save(model, folder.path().join("model.onnx")).unwrap();
        Folder(folder)
    }

    #[track_caller]
    fn report(&self, arguments: &str, status: i32) -> String {
        self.run("report", arguments, status)
    }

    #[track_caller]
    fn run(&self, name: &str, arguments: &str, status: i32) -> String {
        let mut command = Command::new(env!("CARGO_BIN_EXE_graphwright"));
        command.args([name, "model.onnx"]).args(arguments.split(' ')).current_dir(self.0.path());
        let Output { status: ended, stdout, stderr } = command.output().unwrap();
        let printed = String::from_utf8([stdout, stderr].concat()).unwrap();
        assert_eq!(ended.code(), Some(status), "{printed}");
        printed
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }
}

fn written(model: &Model, name: &str) -> String {
    let folder = Folder::with(model);
    folder.report(&format!("-o {name}"), 0);
    folder.read(name)
}

#[track_caller]
fn drive(model: &Model, call: &str) {
    drive_with(model, "--level basic", call);
}

#[track_caller]
fn drive_with(model: &Model, flags: &str, call: &str) {
    let folder = Folder::with(model);
    folder.report(&format!("-o page.html {flags}"), 0);
    browser::drive(&folder.read("page.html"), call).unwrap_or_else(|console| panic!("{console}"));
}

/// Too many layers of MatMul, Add and Erf to draw whole.
fn layers(count: usize) -> Model {
    let layer = |i| format!("product{i} = MatMul(h{i}, w)  sum{i} = Add(product{i}, b)  h{} = Erf(sum{i})\n", i + 1);
    let body: String = (0..count).map(layer).collect();
    let weights = "<float[2,2] w = {1, 0, 0, 1}, float[2] b = {0.1, 0.2}>";
    model(&format!("g (float[N,2] h0) => (float[N,2] h{count}) {weights} {{ {body} }}"))
}

/// The same with the names that PyTorch gives.
fn named_layers(count: usize) -> Model {
    let mut model = layers(count);
    for (position, node) in model.all_nodes().into_iter().enumerate() {
        model[node].name = format!("/net/layers.{}/{}", position / 3, model[node].op());
    }
    model
}

fn awkwardly_named() -> Model {
    let mut model = model(DENSE);
    for (position, node) in model.all_nodes().into_iter().enumerate() {
        let output = model[node].output(0).unwrap();
        model[node].name = if position == 0 { AWKWARD.into() } else { format!("{AWKWARD}\u{1}{position}") };
        model[output].name = format!("{position}{AWKWARD}");
    }
    model
}

#[test]
fn the_level_switch_changes_the_graph_and_the_verdicts() {
    drive(&model(DENSE), "switchLevels()");
}

#[test]
fn stepping_shows_each_pass_on_the_graph_of_its_time() {
    drive(&model(DENSE), "stepThroughPasses()");
}

#[test]
fn a_click_shows_shapes_attributes_and_sources() {
    drive(&model(DENSE), "clickForDetails()");
}

#[test]
fn the_canvas_pans_and_zooms_and_the_theme_switches() {
    drive(&model(DENSE), "panZoomAndTheme()");
}

#[test]
fn a_declined_node_says_why() {
    drive(&model(&DENSE.replace("(float[N,3] y)", "(float[N,3] y, float[N,3] product)")), "readRefusal()");
}

#[test]
fn a_large_model_starts_folded_and_its_changes_are_grouped() {
    drive(&layers(120), "browseLayers(120)");
}

#[test]
fn name_scopes_open_and_back_returns() {
    drive(&named_layers(30), "openScopesAndGoBack()");
}

#[test]
fn what_little_is_left_of_a_fold_is_shown_open() {
    let steps: String =
        (0..40).map(|i| format!("h{} = {}(h{i}) ", i + 1, if i % 10 == 5 { "Erf" } else { "Identity" })).collect();
    drive(&model(&format!("g (float[2] h0) => (float[2] h40) {{ {steps} }}")), "seeWhatIsLeft()");
}

#[test]
fn search_covers_passes_and_every_match() {
    drive(&layers(120), "searchEverything()");
}

#[test]
fn the_selection_and_the_view_outlast_a_change_of_level_or_size() {
    drive(&model(DENSE), "keepSelectionAndView()");
}

#[test]
fn the_keyboard_reaches_everything_and_keeps_the_focus() {
    drive(&named_layers(30), "useTheKeyboard()");
}

#[test]
fn a_narrow_page_keeps_its_legend_and_details_in_sight() {
    drive(&named_layers(30), "fitANarrowScreen()");
}

#[test]
fn each_engine_times_the_nodes() {
    let wide = "g (float[128,128] x) => (float[128,128] y) { copy = Identity(x)  p = MatMul(copy, x)  y = Erf(p) }";
    drive_with(&model(wide), "--engine ort", "readTimes('ONNX Runtime')");
    drive_with(&model(wide), "--engine native", "readTimes('the native engine')");
}

#[test]
fn refusals_tuning_and_proofs_are_shown() {
    let graph = "g (float[2,2] x) => (float[2,2] y, float d) <float two = {2}> { y = Pow(x, two)  d = Det(x) }";
    let folder = Folder::with(&model(graph));
    Choices::everywhere("square-as-product", "product").save(folder.0.path().join("tuning.json")).unwrap();
    folder.report("-o page.html --target coreml --tuning tuning.json --prove --no-verify", 0);
    browser::drive(&folder.read("page.html"), "readRemarks()").unwrap();
}

#[test]
fn each_node_tells_its_true_fate() {
    let graph = "g (float[2,3] x) => (float[2,3] y) <bool c = {1}> {
        first = Erf(x)  second = Erf(x)  there = Transpose(first)  scaled = Neg(there)  back = Transpose(scaled)
        chosen = If(c) <then_branch = t () => (float[2,3] taken) { taken = Tanh(second) },
                        else_branch = e () => (float[2,3] spurned) { spurned = Tanh(x) }>
        y = Sub(back, chosen)  idle = Exp(x) }";
    drive(&model(graph), "readFates()");
}

#[test]
fn a_size_without_a_name_is_called_the_same_before_and_after() {
    let graph =
        "g (float[6] x) => (int64[1,?] y) { unused = NonZero(x)  n = Neg(x)  found = NonZero(n)  y = Abs(found) }";
    drive(&model(graph), "compareSizes()");
}

#[test]
fn the_branches_of_an_if_open() {
    let graph = "g (bool c, float[2] x) => (float[2] y) { y = If(c) <
        then_branch = t () => (float[2] a) { copy = Identity(x)  a = Neg(copy) },
        else_branch = e () => (float[2] b) { b = Abs(x) }> }";
    drive(&model(graph), "openBranches()");
}

#[test]
fn a_loop_opens_and_what_left_it_is_outside() {
    drive(&model(LOOP), "openLoop()");
}

#[test]
fn local_functions_open() {
    drive(&graphwright::text::parse(FUNCTIONS).unwrap(), "openFunctions()");
}

#[test]
fn names_stay_text_in_the_page() {
    drive(&awkwardly_named(), &format!("keepNamesAsText({})", json!(AWKWARD).to_string().replace('<', "\\u003c")));
}

#[test]
fn a_model_that_no_engine_runs_gets_a_page_that_says_so() {
    let graph = "g (float[2] x) => (float[2] y) { copy = Identity(x)  y = com.microsoft.Mystery(copy) }";
    drive(&model(graph), "readWhyNothingRan()");
}

#[test]
fn the_browser_harness_notices_faults() {
    let page = written(&model(DENSE), "page.html");
    assert_contains(&browser::drive(&page, "same(1, 2)").unwrap_err(), "found 1, expected 2");
    assert_contains(&browser::drive(&page, "console.error('logged')").unwrap_err(), "logged");
}
