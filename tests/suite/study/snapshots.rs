//! `golden` on binary models.

use crate::cli::Workspace;
use crate::support::{HEADER, assert_contains};

/// A workspace with a blessed `models/six.onnx`.
fn blessed() -> Workspace {
    let workspace = Workspace::new();
    std::fs::create_dir(workspace.path("models")).unwrap();
    store(&workspace, &workspace.read("six.onnxtxt"));
    assert_contains(&golden(&workspace, "", 1), "no snapshot yet");
    assert_contains(&golden(&workspace, " --bless", 0), "(blessed)");
    workspace
}

fn store(workspace: &Workspace, text: &str) {
    graphwright::save(&graphwright::text::parse(text).unwrap(), workspace.path("models/six.onnx")).unwrap();
}

#[track_caller]
fn golden(workspace: &Workspace, flags: &str, status: i32) -> String {
    workspace.run(&format!("golden models --engine ort{flags}"), status).stdout
}

#[test]
fn a_changed_weight_is_named_with_the_output_that_moved() {
    let workspace = blessed();
    store(&workspace, &workspace.read("six.onnxtxt").replace("{2, 0.5, 1.5}", "{2.1, 0.5, 1.5}"));
    let text = golden(&workspace, "", 1);
    assert_contains(&text, "\"gain\": float[3] crc32:");
    assert_contains(&text, "\"y\" moved by");
}

#[test]
fn the_last_bit_of_a_weight_counts() {
    let workspace = blessed();
    store(&workspace, &workspace.read("six.onnxtxt").replace("0.5, -0.3", "0.50000006, -0.3"));
    let text = golden(&workspace, "", 1);
    assert_contains(&text, "\"weight\": float[4, 3] crc32:");
    assert!(!text.contains("moved by"), "{text}");
}

#[test]
fn a_skipped_pass_shows_in_operators_and_graph_until_it_is_blessed() {
    let workspace = blessed();
    let text = golden(&workspace, " --skip matmul-add", 1);
    assert_contains(&text, "Gemm: 1 became none");
    assert_contains(&text, "+  product = MatMul(x, weight)");
    golden(&workspace, " --skip matmul-add --bless", 0);
    assert_contains(&workspace.read("models/six.snapshot"), "# skip: matmul-add");
    golden(&workspace, "", 0);
}

#[test]
fn the_last_digits_of_outputs_do_not_count_but_earlier_ones_do() {
    let workspace = blessed();
    let stored = workspace.read("models/six.snapshot");
    let (_, scale) = stored.lines().find_map(|line| line.split_once(" scale = ")).unwrap();
    let scaled = |factor: f64| stored.replace(scale, &format!("{:e}", scale.parse::<f64>().unwrap() * factor));
    workspace.write("models/six.snapshot", &scaled(1.00001));
    workspace.run("golden models --engine native", 0);
    golden(&workspace, " --bless", 0);
    assert_eq!(workspace.read("models/six.snapshot"), scaled(1.00001));
    workspace.write("models/six.snapshot", &scaled(1.001));
    assert_contains(&golden(&workspace, "", 1), "moved by 1.0e-3");
}

#[test]
fn random_and_integer_outputs_can_be_snapshotted() {
    let workspace = blessed();
    let graph = "g (float[N,4] x) => (float[N,4] noise, int64[N,1] best) {
        noise = RandomNormalLike(x)  best = ArgMax <axis = 1> (x) }";
    store(&workspace, &format!("{HEADER}{graph}"));
    golden(&workspace, " --bless", 0);
    golden(&workspace, "", 0);
    store(&workspace, &format!("{HEADER}{}", graph.replace("ArgMax", "ArgMin")));
    assert_contains(&golden(&workspace, "", 1), "\"best\": elements crc32:");
}

#[test]
fn another_format_or_a_lost_model_fails() {
    let workspace = blessed();
    let stored = workspace.read("models/six.snapshot");
    workspace.write("models/six.snapshot", &stored.replace("golden: 1", "golden: 2"));
    assert_contains(&golden(&workspace, "", 1), "format 2");
    workspace.write("models/six.snapshot", &stored);
    std::fs::remove_file(workspace.path("models/six.onnx")).unwrap();
    assert_contains(&golden(&workspace, "", 1), "six.onnx");
}
