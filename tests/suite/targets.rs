//! `--target`, in the commands that take it.

use graphwright::check::Engine;
use serde_json::json;

use crate::cli::Workspace;
use crate::support::{HEADER, assert_contains, require};

fn workspace_with(opset: i64, graph: &str) -> Workspace {
    let workspace = Workspace::new();
    workspace.write("m.onnxtxt", &format!("{} {graph}", HEADER.replace(": 17", &format!(": {opset}"))));
    workspace
}

/// TensorRT lacks the first two operators, and the Core ML provider the last two.
const MIXED: &str = "g (float[N,2,2] x) => (float[N] y) {
    [fused] g = com.microsoft.QuickGelu(x)
    [determinant] d = Det(g)
    [negation] y = Neg(d)
}";

#[test]
fn portable_lists_the_nodes_that_fail_and_those_that_fall_back() {
    let workspace = workspace_with(17, MIXED);
    let found = workspace.json("portable m.onnxtxt --target tensorrt", 1);
    let gaps: Vec<_> =
        found["gaps"].as_array().unwrap().iter().map(|gap| (&gap["consequence"], &gap["nodes"])).collect();
    assert_eq!(json!(gaps), json!([["fails", ["determinant"]], ["fails", ["fused"]]]));

    let text = workspace.run("portable m.onnxtxt --target coreml", 0).stdout;
    for part in ["Falls back to the CPU", "has no Neg.\n  1 node: negation", "Portable, with 2 nodes on the CPU"] {
        assert_contains(&text, part);
    }
    assert_contains(&workspace.run("portable m.onnxtxt --target ort-cpu", 0).stdout, "has every operator");
}

#[test]
fn fix_decomposes_what_it_can_and_writes_nothing_that_would_fail() {
    require(&[Engine::Ort]);
    let workspace = workspace_with(17, MIXED);
    let refusal = workspace.run("portable m.onnxtxt --target tensorrt --fix -o out.onnx", 2).stderr;
    assert_contains(&refusal, "cannot expand Det `determinant` (TensorRT");
    assert!(!workspace.path("out.onnx").exists());

    let repair = workspace.json("portable m.onnxtxt --target coreml --fix --verify -o out.onnx", 0);
    assert_eq!(repair["replaced"], json!({"Neg": 1}));
    assert_eq!(workspace.json("portable out.onnx --target coreml", 0)["gaps"][0]["nodes"], json!(["determinant"]));
}

#[test]
fn optimize_decomposes_too_and_warns_of_the_rest() {
    let workspace = workspace_with(17, MIXED);
    let ended = workspace.run("optimize m.onnxtxt -o out.onnx --target tensorrt", 0);
    assert_contains(&ended.stdout, "decompose x1");
    assert_contains(&ended.stderr, "the result will not run: TensorRT 10.15 has no Det;");
}

#[test]
fn a_higher_level_writes_only_what_the_target_has_and_explain_says_why() {
    let workspace = Workspace::new();
    let operators = |target: &str| {
        let report = workspace.json(&format!("optimize six.onnxtxt -o out.onnx --level all --target {target}"), 0);
        assert_eq!(report["portability"]["gaps"], json!([]));
        report["after"]["operators"].clone()
    };
    assert_eq!(operators("ort-cpu"), json!({"Mul": 1, "com.microsoft.FusedGemm": 1}));
    for target in ["ort-cuda", "ort-web", "tensorrt", "coreml", "openvino", "opencv", "tract"] {
        assert_eq!(operators(target), json!({"Gemm": 1, "Mul": 1, "Relu": 1}), "{target}");
    }
    let explanation = workspace.run("explain six.onnxtxt --level extended --target ort-cuda", 0).stdout;
    assert_contains(&explanation, "on CUDA has no com.microsoft.FusedGemm");
}

#[test]
fn a_blocked_layout_is_undone_for_every_target_but_the_cpu_provider() {
    let weights = vec!["0.5"; 16 * 16].join(",");
    let graph = format!(
        "g (float[1,16,8,8] x) => (float[1,16,8,8] y) <float[16,16,1,1] w = {{{weights}}}> {{
            a = Conv(x, w)  b = Relu(a)  c = Conv(b, w)  d = Relu(c)  y = Conv(d, w) }}"
    );
    let workspace = workspace_with(17, &graph);
    workspace.run("optimize m.onnxtxt -o blocked.onnx --level all --block-size 8", 0);
    let is_blocked = |target: &str| {
        let report = workspace.json(&format!("optimize blocked.onnx -o out.onnx --target {target}"), 0);
        report["after"]["domains"].as_array().unwrap().contains(&json!("com.microsoft.nchwc"))
    };
    assert_eq!(["any", "ort-cpu", "ort-cuda", "opencv"].map(is_blocked), [true, true, false, false]);
}

#[test]
fn an_opset_that_the_target_does_not_load_is_refused_with_the_highest_that_it_does() {
    let workspace = workspace_with(25, "g (float[2] x) => (float[2] y) { y = Relu(x) }");
    let advice = "loads opsets up to 24, and the model has 25";
    for command in ["optimize m.onnxtxt -o out.onnx", "explain m.onnxtxt", "portable m.onnxtxt --fix -o out.onnx"] {
        assert_contains(&workspace.run(&format!("{command} --target tensorrt"), 2).stderr, advice);
    }
    assert_contains(&workspace.run("portable m.onnxtxt --target tensorrt", 1).stdout, advice);
    assert!(!workspace.path("out.onnx").exists());
    workspace.run("optimize m.onnxtxt -o out.onnx --target tensorrt --opset 24", 0);
}

#[test]
fn an_unknown_target_is_refused_with_the_known_ones() {
    assert_contains(&Workspace::new().run("portable six.onnxtxt --target gpu", 2).stderr, "ort-cuda, ort-web");
}
