//! The pictures, the data in the page, and the command's own output.

use std::collections::BTreeMap;

use graphwright::check::Census;
use serde_json::{Value, json};

use super::{DENSE, FUNCTIONS, Folder, LOOP, awkwardly_named, browser, layers, written};
use crate::support::{assert_contains, model};

fn data_of(page: &str) -> Value {
    let (_, rest) = page.split_once(r#"type="application/json">"#).unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

#[test]
fn each_rewrite_has_the_number_that_stop_after_takes() {
    for original in [model(DENSE), model(LOOP)] {
        let folder = Folder::with(&original);
        folder.report("-o a.html --no-verify", 0);
        let data = data_of(&folder.read("a.html"));
        let steps = data["levels"][2]["steps"].as_array().unwrap();
        let groups = steps.iter().flat_map(|step| step["groups"].as_array().unwrap());
        let scenes: Vec<&Value> = groups.flat_map(|group| group["scenes"].as_array().unwrap()).collect();
        assert!(scenes.len() >= 2);
        for scene in scenes {
            // What the scene adds, less what it removes, is what lies between the two stops.
            let number = scene["rewrite"].as_u64().unwrap();
            let mut balance = BTreeMap::<String, i64>::new();
            for (stop, sign) in [(number - 1, -1), (number, 1)] {
                folder.run("optimize", &format!("-o part.onnx --level extended --stop-after {stop}"), 0);
                for (operator, count) in
                    Census::of(&graphwright::load(folder.0.path().join("part.onnx")).unwrap()).operators
                {
                    *balance.entry(operator.replace("com.microsoft.", "")).or_default() += sign * count as i64;
                }
            }
            for drawn in scene["boxes"].as_array().unwrap() {
                let operator = data["cards"][drawn[0].as_u64().unwrap() as usize]["op"].as_str().unwrap();
                *balance.entry(operator.into()).or_default() +=
                    i64::from(drawn[1] == "removed") - i64::from(drawn[1] == "added");
            }
            assert!(balance.values().all(|&count| count == 0), "rewrite {number}: {balance:?}");
        }
    }
}

#[test]
fn the_page_grows_no_faster_than_a_node_with_many_operands() {
    let bytes = |count: usize| {
        let relus: String = (0..count).map(|i| format!("r{i} = Relu(x) ")).collect();
        let operands = (0..count).map(|i| format!("r{i}")).collect::<Vec<_>>().join(", ");
        let folder = Folder::with(&model(&format!("g (float[2] x) => (float[2] y) {{ {relus} y = Sum({operands}) }}")));
        folder.report("-o a.html --no-verify", 0);
        folder.read("a.html").len()
    };
    let [small, large] = [150, 450].map(bytes);
    assert!(large < 3 * small, "{small} and {large} bytes");
}

#[test]
fn pictures_show_subgraphs_and_functions() {
    let (svg, dot) = (written(&model(LOOP), "a.svg"), written(&model(LOOP), "a.dot"));
    assert_eq!(svg.matches(r#"class="box node changed""#).count(), 2);
    assert_contains(&dot, r#"[label="Loop\ny", class="changed""#);
    assert_contains(&dot, r#"[label="Identity\ncopy", class="removed""#);

    let dot = written(&graphwright::text::parse(FUNCTIONS).unwrap(), "a.dot");
    let (before, after) = dot.split_once("cluster_after").unwrap();
    assert_eq!([before, after].map(|graph| graph.matches(r#"label="Erf"#).count()), [1, 2]);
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
fn a_large_model_is_pictured_folded_and_by_one_example_of_each_change() {
    let svg = written(&layers(120), "a.svg");
    assert_contains(&svg, "MatMul, Add, Erf ×120");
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
    // Each Conv and its Relu lead to one blocked Conv, and none to a reorder.
    assert_eq!(links.join(" "), "1>2 2>2 3>3 4>3 5>4 6>4 7>5 8>5");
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
    browser::drive(&folder.read("a.html"), "readDifferentOutputs()").unwrap();
}

#[test]
fn a_bad_output_is_refused_and_nothing_is_written() {
    let folder = Folder::with(&model(DENSE));
    assert_contains(&folder.report("-o a.html -o a.png", 2), "a.png: the name must end in .html, .svg or .dot");
    assert_contains(&folder.report("-o absent/a.html", 2), "does not exist");
    assert_eq!(std::fs::read_dir(folder.0.path()).unwrap().count(), 1);
}
