//! `quantize`, judged by ONNX Runtime.

mod budget;
mod chains;
mod refusals;
mod schemes;

use graphwright::check::{self, Census, Engine, InputOptions, SessionOptions, Tensors};
use graphwright::ir::{DeclaredDim, DimSize, Model, Node, TensorType};
use graphwright::passes::Level;
use graphwright::tensor::{DType, Tensor};
use graphwright::{load, npz};
use serde_json::{Value, json};

use crate::cli::Workspace;
use crate::support::{HEADER, assert_contains, require};

const NETWORK: &str = "g (float[N,4,5,5] x) => (float[N,10] policy, float[N,1] value)
    <float[8,4,3,3] w1, float[8] b1, float[8] gain, float[8] shift, float[8] mean,
     float[8] variance = {1, 2, 1, 2, 1, 2, 1, 2}, float[8,8,3,3] w2, float[8,2,1,1] w3,
     float[10,50] w4, float[10] b4, float[50,1] w5> {
    c = Conv <pads = [1, 1, 1, 1]> (x, w1, b1)
    n = BatchNormalization(c, gain, shift, mean, variance)
    r = Relu(n)
    inner = Conv <pads = [1, 1, 1, 1]> (r, w2)
    s = Add(inner, r)
    up = ConvTranspose(s, w3)
    f = Flatten(up)
    policy = Gemm <transB = 1> (f, w4, b4)
    value = MatMul(f, w5)
}";

/// Parses a graph, and fills in its weights. Two of one shape are equal if their names are equally long.
fn weighted(graph: &str, phase: f32) -> Model {
    let fill = |name: &str, declared: &TensorType| {
        let size = |dim: &DeclaredDim| match dim.size {
            DimSize::Value(size) => Some(size as usize),
            _ => None,
        };
        let shape: Vec<usize> = declared.shape.as_ref()?.iter().map(size).collect::<Option<_>>()?;
        let wave = |at: usize| ((at * at + name.len()) as f32 + phase).sin();
        Tensor::new(&shape, (0..shape.iter().product()).map(wave).collect()).ok()
    };
    graphwright::text::parse_with(&format!("{HEADER}\n{graph}"), fill).unwrap()
}

/// A folder with `model.onnx`, and three sets of inputs in `samples`.
fn workspace_with(model: &Model) -> Workspace {
    require(&[Engine::Ort]);
    let workspace = Workspace::new();
    graphwright::save(model, workspace.path("model.onnx")).unwrap();
    std::fs::create_dir(workspace.path("samples")).unwrap();
    for seed in 0..3 {
        let mut options = InputOptions::default();
        (options.seed, options.dims) = (seed, [("N".into(), 8)].into());
        let inputs = check::generate_inputs(model, &options).unwrap();
        npz::write(workspace.path(&format!("samples/{seed}.npz")), &inputs).unwrap();
    }
    workspace
}

fn quantize(workspace: &Workspace, flags: &str) -> (Value, Model) {
    let report = workspace.json(&format!("quantize model.onnx -o out.onnx {flags}"), 0);
    (report, load(workspace.path("out.onnx")).unwrap())
}

fn refusal(workspace: &Workspace, flags: &str) -> String {
    let message = workspace.run(&format!("quantize model.onnx -o refused.onnx {flags}"), 2).stderr;
    assert!(!workspace.path("refused.onnx").exists());
    message
}

/// The largest error of an output on the first sample, over its largest value, with ONNX Runtime's integer kernels.
fn peak_error(workspace: &Workspace, output: &str) -> f64 {
    let inputs = npz::read(workspace.path("samples/0.npz")).unwrap();
    let mut options = SessionOptions::default();
    options.engine_level = Level::All;
    let [want, got] = ["model.onnx", "out.onnx"].map(|file| {
        let mut session = Engine::Ort.load(&load(workspace.path(file)).unwrap(), &options).unwrap();
        session.run(&inputs).unwrap()[output].to_f64s().unwrap()
    });
    let error = want.iter().zip(&got).map(|(want, got)| (want - got).abs()).max_by(f64::total_cmp).unwrap();
    error / want.iter().map(|want| want.abs()).fold(0.0, f64::max)
}

/// For each Q or DQ node that reads a constant: the type of that constant, and the number of scales.
fn weights(model: &Model) -> Vec<(DType, usize)> {
    let nodes = model.all_nodes().into_iter().map(|node| &model[node]);
    let describe = |node: &Node| {
        let constant = |slot| model[node.input(slot)?].constant();
        let found = (constant(0)?.dtype(), constant(1)?.len());
        assert!(constant(2)?.to_i64s().unwrap().iter().all(|&zero_point| zero_point == 0));
        Some(found)
    };
    nodes.filter(|node| node.op().op_type.ends_with("uantizeLinear")).filter_map(describe).collect()
}

#[test]
fn the_form_follows_the_target_unless_it_is_given() {
    let workspace = workspace_with(&weighted(NETWORK, 0.0));
    let form = |flags: &str| quantize(&workspace, &format!("--calibration samples {flags}")).0["form"].clone();
    assert_eq!(form("--target tensorrt"), form("--form tensorrt"));
    assert_eq!(form("--target tensorrt --form compact"), form("--target ort-cpu"));
    assert_ne!(form("--target tensorrt"), form("--target ort-cpu"));
}

#[test]
fn every_method_stays_close_to_the_float_model() {
    let workspace = workspace_with(&weighted(NETWORK, 0.0));
    for flags in [
        "--method entropy",
        "--method min-max",
        "--method percentile --percentile 99.99",
        "--form tensorrt",
        "--engine native",
    ] {
        let (report, _) = quantize(&workspace, &format!("--calibration samples {flags}"));
        assert_eq!([&report["quantized_layers"], &report["calibration_runs"]], [5, 3]);
        let allowed = if flags.contains("entropy") { 0.2 } else { 0.06 };
        assert!(peak_error(&workspace, "policy").max(peak_error(&workspace, "value")) < allowed, "{flags}");
    }
}

#[test]
fn the_compact_form_stores_integers_with_a_scale_per_channel() {
    let (_, model) = quantize(&workspace_with(&weighted(NETWORK, 0.0)), "--calibration samples");
    use DType::{I8, I32};
    assert_eq!(weights(&model), [(I8, 8), (I32, 8), (I8, 8), (I8, 2), (I8, 10), (I32, 10), (I8, 1)]);
    assert!(!Census::of(&model).operators.contains_key("BatchNormalization"));
}

#[test]
fn tensorrts_form_has_float_weights_and_one_pair_for_each_factor() {
    let (_, model) = quantize(&workspace_with(&weighted(NETWORK, 0.0)), "--calibration samples --form tensorrt");
    assert_eq!(weights(&model), [8, 8, 2, 10, 1].map(|channels| (DType::F32, channels)));
    let operators = Census::of(&model).operators;
    // The eleventh is on the shortcut into the Add.
    assert_eq!([operators["QuantizeLinear"], operators["DequantizeLinear"]], [11, 11]);
    let mut zero_points = model.all_nodes().into_iter().filter(|&node| model[node].op().is("QuantizeLinear"));
    assert!(zero_points.all(|node| model[model[node].input(2).unwrap()].constant().unwrap().dtype() == DType::I8));
}

#[test]
fn the_report_gives_the_error_that_the_file_has() {
    let workspace = workspace_with(&weighted(NETWORK, 0.0));
    let (report, _) = quantize(&workspace, "--calibration samples --evaluate samples/0.npz");
    let [policy, value] = [0, 1].map(|output| &report["loss"]["outputs"][output]);
    assert!((policy["peak_error"].as_f64().unwrap() - peak_error(&workspace, "policy")).abs() < 1e-4);
    assert_eq!([&policy["choices"], &value["choices"]], [8, 0]);
}

#[test]
fn the_layer_that_loses_most_comes_first_and_can_be_excluded() {
    // The huge column, which the weights ignore, leaves no resolution for the other.
    let graph = "g (float[N,2] x) => (float[N,1] fine, float[N,1] coarse)
        <float[2,1] w = {0.5, 1}, float[2,1] v = {0, 1}, float[2] stretch = {1000, 1}> {
        fine = MatMul(x, w)  a = Mul(x, stretch)  b = Abs(a)  coarse = MatMul(b, v) }";
    let workspace = workspace_with(&weighted(graph, 0.0));
    // Only samples let that column be turned down.
    quantize(&workspace, "--calibration samples --save-cache cache.json");
    assert!(peak_error(&workspace, "coarse") < 0.05);
    let report = workspace.json("quantize model.onnx -o out.onnx --cache cache.json --evaluate samples", 1);
    assert_eq!(report["loss"]["layers"][0]["layer"], "coarse");
    let (report, _) = quantize(&workspace, "--calibration samples --exclude coa*");
    assert_eq!(report["skipped_layers"], json!([{"layer": "coarse", "reason": "it is excluded"}]));
    assert_eq!(peak_error(&workspace, "coarse"), 0.0);
    assert_contains(&refusal(&workspace, "--calibration samples --exclude course"), "did you mean `coarse`");
    assert_contains(&refusal(&workspace, "--calibration samples --exclude MatMul"), "no layer can be quantized");
}

#[test]
fn probabilities_are_known_behind_guards_and_masks() {
    for (steps, layers) in [
        ("nan = IsNaN(p)  q = Where(nan, zero, p)", 1),
        ("t = Transpose(p)  m = Mul(t, half)  q = Transpose(m)", 1),
        ("features = Relu(s)  q = Mul(p, features)", 2),
    ] {
        let graph = format!(
            "g (float[N,2] x) => (float[N,2] y) <float[2,2] w, float zero = {{0}}, float[2,1] half = {{0.5, 1}}>
            {{ s = MatMul(x, w)  p = Softmax(s)  {steps}  y = MatMul(q, w) }}"
        );
        let (report, _) = quantize(&workspace_with(&weighted(&graph, 0.0)), "--calibration samples");
        assert_eq!(report["quantized_layers"], layers, "{steps}");
    }
}

#[test]
fn a_table_with_colons_is_said_to_be_for_tensorrt_itself() {
    let graph = r#"g (float[N,2] x) => (float[N,2] "y:0") <float[2,2] w> { "y:0" = MatMul(x, w) }"#;
    let command = "quantize model.onnx -o out.onnx --calibration samples --tensorrt-table table.txt";
    assert_contains(&workspace_with(&weighted(graph, 0.0)).run(command, 0).stderr, "`y:0` at its colon");
}

#[test]
fn probabilities_stay_in_float() {
    let graph =
        "g (float[N,2] x) => (float[N,2] y) <float[2,2] w> { s = MatMul(x, w)  p = Softmax(s)  y = MatMul(p, w) }";
    let (report, _) = quantize(&workspace_with(&weighted(graph, 0.0)), "--calibration samples");
    assert_eq!([&report["quantized_layers"], &report["skipped_layers"][0]["layer"]], [&json!(1), &json!("y")]);
}

#[test]
fn an_old_opset_is_raised() {
    let mut model = weighted(NETWORK, 0.0);
    model.header.opsets.entries = vec![(None, 11)].into();
    let workspace = workspace_with(&model);
    assert_eq!(quantize(&workspace, "--calibration samples").1.opset(), 13);
    assert!(peak_error(&workspace, "policy") < 0.06);
}

#[test]
fn a_dead_channel_keeps_its_bias() {
    let graph = "g (float[N,2] x) => (float[N,2] y) <float[2,2] w = {0, 1, 0, 1}, float[2] b = {50, 0}> {
        y = Gemm(x, w, b) }";
    let workspace = workspace_with(&weighted(graph, 0.0));
    quantize(&workspace, "--calibration samples");
    assert!(peak_error(&workspace, "y") < 2e-3);
}

#[test]
fn a_dead_channel_keeps_a_bias_that_only_the_runtime_rounds() {
    for (default, constant, attributes) in [("", ", B", "<alpha = 0.5>"), ("", ", B", "<beta = 0.5>"), (", B", "", "")]
    {
        let graph = format!(
            "g (float[N,2] x{default}) => (float[N,2] y) <float[2,2] w = {{0, 1, 0, 1}}, float[2,2] v{constant}> {{
            c = Gemm {attributes} (x, w, b)  r = Relu(c)  y = Gemm(r, v) }}"
        );
        let workspace = workspace_with(&weighted(&graph.replace(", B", ", float[2] b = {3, 1}"), 0.0));
        quantize(&workspace, "--calibration samples --target ort-cpu");
        assert!(peak_error(&workspace, "y") < 0.03, "{graph}");
    }
}

#[test]
fn a_cache_serves_any_method_but_no_other_model() {
    let workspace = workspace_with(&weighted(NETWORK, 0.0));
    let result = |flags| graphwright::onnx::encode(&quantize(&workspace, flags).1).unwrap();
    let first = result("--calibration samples --save-cache cache.json");
    assert!(first == result("--cache cache.json --calibration samples"));
    assert!(result("--cache cache.json --method percentile --percentile 99") != result("--cache cache.json"));
    assert!(peak_error(&workspace, "policy") < 0.06);

    let cache = workspace.read("cache.json");
    workspace.write("newer.json", &cache.replace("\"version\":1", "\"version\":2"));
    assert_contains(&refusal(&workspace, "--cache newer.json"), "version 2");
    workspace.write("damaged.json", &cache.replace("\"counts\":[", "\"counts\":[1,"));
    assert_contains(&refusal(&workspace, "--cache damaged.json"), "damaged");
    graphwright::save(&weighted(NETWORK, 0.001), workspace.path("model.onnx")).unwrap();
    assert_contains(&refusal(&workspace, "--cache cache.json"), "stale");
}

#[test]
fn a_table_holds_the_bits_of_each_scale() {
    let workspace =
        workspace_with(&weighted("g (float[N,1] x) => (float[N,1] y) <float[1,1] w = {2}> { y = MatMul(x, w) }", 0.0));
    let inputs = |value: f32| Tensors::from([("x".into(), Tensor::new(&[1, 1], vec![value]).unwrap())]);
    npz::write(workspace.path("one.npz"), &inputs(-127.0)).unwrap();
    quantize(&workspace, "--calibration one.npz --tensorrt-table table.txt");
    assert_eq!(workspace.read("table.txt"), "TRT-8600-EntropyCalibration2\nx: 3f800000\ny: 40000000\n");

    for (value, reason) in [(f32::NAN, "one.npz: the input `x` holds NaN"), (0.0, "nothing but zeros in `x`")] {
        npz::write(workspace.path("one.npz"), &inputs(value)).unwrap();
        assert_contains(&refusal(&workspace, "--calibration one.npz"), reason);
    }
    std::fs::create_dir(workspace.path("empty")).unwrap();
    assert_contains(&refusal(&workspace, "--calibration empty"), "no .npz file");
}

#[test]
fn a_bias_that_masks_one_class_costs_the_others_nothing() {
    let graph = "g (float[N,4] x) => (float[N,3] y) <float[4,3] w, float[3] b = {0, 1, -1e9}> {
        s = Gemm <beta = 0.5> (x, w, b)  y = Softmax(s) }";
    let workspace = workspace_with(&weighted(graph, 0.0));
    quantize(&workspace, "--calibration samples --target ort-cpu");
    assert!(peak_error(&workspace, "y") < 0.03);
}
