//! `graphwright report`: its files, and its page in a browser.

mod browser;

use std::process::{Command, Output};

use graphwright::ir::Model;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{assert_contains, model};

const DENSE: &str = "g (float[N,4] x) => (float[N,3] y)
    <float[4,3] w = {1, 2, 3, 4, 5, 6, 7, 8, 9, 1, 2, 3}, float[3] a = {1, 2, 3}, float[3] b = {0.5, 0.5, 0.5}> {
    shift = Add(a, b)  product = MatMul(x, w)  sum = Add(product, shift)  active = Relu(sum)  y = Identity(active)
}";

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
        let mut command = Command::new(env!("CARGO_BIN_EXE_graphwright"));
        command.args(["report", "model.onnx"]).args(arguments.split(' ')).current_dir(self.0.path());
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
    browser::drive(&written(model, "page.html"), call).unwrap_or_else(|console| panic!("{console}"));
}

/// Too many layers of MatMul, Add and Erf to draw whole.
fn layers(count: usize) -> Model {
    let layer = |i| format!("product{i} = MatMul(h{i}, w)  sum{i} = Add(product{i}, b)  h{} = Erf(sum{i})\n", i + 1);
    let body: String = (0..count).map(layer).collect();
    let weights = "<float[2,2] w = {1, 0, 0, 1}, float[2] b = {0.1, 0.2}>";
    model(&format!("g (float[N,2] h0) => (float[N,2] h{count}) {weights} {{ {body} }}"))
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
fn a_large_model_is_grouped_by_layer_and_searched() {
    drive(&layers(120), "browseLayers(120)");
}

#[test]
fn nodes_in_subgraphs_are_drawn() {
    let graph = "g (bool c, float[2] x) => (float[2] y) { y = If(c) <
        then_branch = t () => (float[2] a) { copy = Identity(x)  a = Neg(copy) },
        else_branch = e () => (float[2] b) { b = Abs(x) }> }";
    drive(&model(graph), "followSubgraphs()");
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

#[test]
fn the_page_refers_to_nothing_outside_itself() {
    let page = written(&model(DENSE), "page.html");
    assert_contains(&page, "default-src 'none'");
    assert!(!page.contains("://") && !page.contains(" src="));
}

#[test]
fn pictures_show_the_chosen_level() {
    let folder = Folder::with(&model(DENSE));
    folder.report("-o a.svg -o a.dot --level extended --no-verify", 0);
    let (svg, dot) = (folder.read("a.svg"), folder.read("a.dot"));
    let count = |text: &str, part: &str| text.matches(part).count();
    assert_eq!([r#"node removed""#, r#"node added""#, r#"class="link""#].map(|part| count(&svg, part)), [5, 1, 3]);
    assert_eq!([r#"class="removed""#, r#"class="added""#].map(|part| count(&dot, part)), [5, 1]);
    assert_contains(&svg, "model.onnx at level extended: 5 → 1 nodes");
    assert_contains(&dot, r#"after1 [label="com.microsoft.FusedGemm\ny""#);
    assert_contains(&dot, "  before2 -> after1;\n  before3 -> after1;\n  before4 -> after1;\n}");
}

#[test]
fn a_large_model_is_pictured_by_one_example_of_each_change() {
    let svg = written(&layers(120), "a.svg");
    assert_contains(&svg, "MatMul, Add → Gemm, in 120 places");
    assert_eq!(svg.matches(r#"node added""#).count(), 1);
}

#[test]
fn a_layout_that_is_handed_from_layer_to_layer_does_not_link_them() {
    let layer = |i| format!("sum{i} = Conv(h{i}, w)  h{} = Relu(sum{i})\n", i + 1);
    let (body, weights) = ((0..4).map(layer).collect::<String>(), ["0.1"; 256].join(", "));
    let graph =
        format!("g (float[1,16,8,8] h0) => (float[1,16,8,8] h4) <float[16,16,1,1] w = {{{weights}}}> {{ {body} }}");
    let folder = Folder::with(&model(&graph));
    folder.report("-o a.dot --level all --block-size 8 --no-verify", 0);
    let dot = folder.read("a.dot");
    assert_contains(&dot, r#"after1 [label="com.microsoft.nchwc.ReorderInput"#);
    let links =
        dot.lines().filter_map(|line| line.strip_prefix("  before")?.strip_suffix(';')?.split_once(" -> after"));
    let links: Vec<String> = links.map(|(source, heir)| format!("{source}>{heir}")).collect();
    // Each Conv and its Relu lead to one blocked Conv, and the two ends to a reorder as well.
    assert_eq!(links.join(" "), "1>2 2>1 2>2 3>3 4>3 5>4 6>4 7>5 8>5 8>6");
}

#[test]
fn names_stay_text_in_pictures() {
    let (svg, dot) = (written(&awkwardly_named(), "a.svg"), written(&awkwardly_named(), "a.dot"));
    assert_contains(&svg, "<title>&lt;/script&gt;&lt;img src=x");
    assert_contains(&dot, r#"onerror=\"escaped=1\"><!--<script> '`&amp;lt;\\N\" "#);
    assert!(!svg.contains("<img") && !svg.contains('\u{1}') && !dot.contains('\u{1}'));
}

#[test]
fn json_lists_the_levels_and_the_files() {
    let folder = Folder::with(&model(DENSE));
    let found: Value = serde_json::from_str(&folder.report("-o a.html --json", 0)).unwrap();
    assert_eq!(found["written"], json!([{"path": "a.html", "format": "html", "bytes": folder.read("a.html").len()}]));
    let extended = &found["levels"][2];
    assert_eq!(
        [&extended["level"], &extended["nodes"], &extended["rewrites"]],
        [&json!("extended"), &json!(1), &json!(4)]
    );
    assert_eq!(extended["verification"]["verdict"], "same");
    assert_eq!(extended["portability"]["portable"], false);
}

#[test]
fn different_answers_exit_with_1_and_still_get_a_page() {
    // Folding the scale into the weights rounds differently.
    let graph = "g (float[N,2] x) => (float[N,2] y) <float[2,2] w = {0.3, 0.7, 0.9, 0.11}, float s = {0.37}> {
        product = MatMul(x, w)  y = Mul(product, s) }";
    let folder = Folder::with(&model(graph));
    assert_contains(&folder.report("-o a.html --tolerance 0 --engine native", 1), "DIFFERENT");
    browser::drive(&folder.read("a.html"), r##"shows("#verification", "Different from")"##).unwrap();
}

#[test]
fn a_bad_output_is_refused_and_nothing_is_written() {
    let folder = Folder::with(&model(DENSE));
    assert_contains(&folder.report("-o a.html -o a.png", 2), "a.png: the name must end in .html, .svg or .dot");
    assert_contains(&folder.report("-o absent/a.html", 2), "does not exist");
    assert_eq!(std::fs::read_dir(folder.0.path()).unwrap().count(), 1);
}
