//! Static quantization of what lies between the layers.

use super::*;

const BLOCKS: &str = "g (float[N,4,8,8] x) => (float[N,6] y)
    <float[8,4,3,3] w1, float[8] b1, float[8,1,3,3] w2, float[8,8,1,1] w3, float[8] b3, float[8,8,1,1] w4,
     float[8,16,1,1] w5, float[6,8] w6, float[6] b6, float zero = {0}, float six = {6}> {
    c = Conv <pads = [1, 1, 1, 1]> (x, w1, b1)  h = HardSwish(c)
    d = Conv <pads = [1, 1, 1, 1], group = 8> (h, w2)  r = Clip(d, zero, six)
    mean = ReduceMean <axes = [2, 3]> (r)  e = Conv(mean, w3, b3)  gate = HardSigmoid(e)  gated = Mul(r, gate)
    p = Conv(gated, w4)  sum = Add(p, h)  positive = Relu(sum)
    s = Sigmoid(p)  both = Concat <axis = 1> (positive, s)
    small = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (both)
    last = Conv(small, w5)  pooled = GlobalAveragePool(last)  flat = Flatten(pooled)
    y = Gemm <transB = 1> (flat, w6, b6)
}";

#[test]
fn onnx_runtime_never_leaves_integers_between_the_layers() {
    let workspace = workspace_with(&weighted(BLOCKS, 0.0));
    let (report, model) = quantize(&workspace, "--calibration samples --target ort-cpu");
    assert_eq!(report["runtime_layers"], json!({"integer": {"QGemm": 1, "QLinearConv": 5}, "float": {}}));
    let operators = Census::of(&check::ort_dump(&model, Level::All).unwrap()).operators;
    assert_eq!((operators["QuantizeLinear"], operators.get("DequantizeLinear")), (1, None), "{operators:?}");
    assert!(peak_error(&workspace, "y") < 0.04);

    for flags in ["--target any", "--target native", "--target tensorrt"] {
        quantize(&workspace, &format!("--calibration samples {flags}"));
        assert!(peak_error(&workspace, "y") < 0.06, "{flags}");
    }
}

#[test]
fn a_gemm_runs_in_integers_whatever_follows_it() {
    let graph = "g (float[N,8] x) => (float[N,8] y) <float[8,8] w, float[1,8] b, float[8,8] last> {
        first = Gemm(x, w, b)  t = Tanh(first)  second = Gemm(t, last, b)  y = Sigmoid(second) }";
    let workspace = workspace_with(&weighted(graph, 0.0));
    let (report, _) = quantize(&workspace, "--calibration samples");
    assert_eq!(report["runtime_layers"], json!({"integer": {"QGemm": 2}, "float": {}}));
    assert!(peak_error(&workspace, "y") < 0.03);
}

#[test]
fn what_follows_the_last_layer_is_not_rounded() {
    let graph = "g (float[N,2,4,4] x) => (float[N,4,4,4] y) <float[2,2,1,1] w, float far = {640}> {
        c = Conv(x, w)  score = Sigmoid(c)  place = Mul(c, far)  y = Concat <axis = 1> (place, score) }";
    let (_, model) = quantize(&workspace_with(&weighted(graph, 0.0)), "--calibration samples --target ort-cpu");
    assert_eq!(Census::of(&model).operators["QuantizeLinear"], 2);
}

#[test]
fn a_rounded_output_keeps_its_name_and_a_clip_its_bounds() {
    let graph = "g (float[N,2,4,4] x) => (float[N,2,4,4] y, float[N,2,4,4] z)
        <float[2,2,1,1] w, float[2,2,1,1] v, float least = {0.25}> {
        c = Conv(x, w)  y = Relu(c)  d = Conv(y, v)  z = Clip(d, least) }";
    let workspace = workspace_with(&weighted(graph, 1.0));
    quantize(&workspace, "--calibration samples --target ort-cpu");
    assert!(peak_error(&workspace, "y").max(peak_error(&workspace, "z")) < 0.03);
}

#[test]
fn a_small_channel_is_enlarged_across_layers() {
    let graph = "g (float[N,2,6,6] x) => (float[N,2,6,6] y)
        <float[2,2,1,1] w = {100, 50, 1, -0.5}, float[2,1,1,1] v = {0.01, 1}> {
        c = Conv(x, w)  r = Relu(c)  y = Conv <group = 2> (r, v) }";
    let workspace = workspace_with(&weighted(graph, 0.0));
    quantize(&workspace, "--calibration samples");
    // One grid for both channels would be off by a fifth of the second.
    assert!(peak_error(&workspace, "y") < 0.03);
}

#[test]
fn a_layer_whose_channels_cannot_share_a_grid_stays_in_float() {
    let graph = "g (float[N,2,6,6] x) => (float[N,3,6,6] y, float[N,3,6,6] z)
        <float[3,2,1,1] w = {9000, 5000, 1, -0.5, 1, 1}, float[3,2,1,1] v> { c = Conv(x, w)  y = Tanh(c)  z = Conv(x, v) }";
    let workspace = workspace_with(&weighted(graph, 0.0));
    let (report, _) = quantize(&workspace, "--calibration samples");
    assert_eq!(report["skipped_layers"][0]["layer"], "c");
    assert_eq!(peak_error(&workspace, "y"), 0.0);
}

#[test]
fn neighbouring_input_channels_never_sum_beyond_16_bits() {
    let graph = "g (float[N,3,5,5] x) => (float[N,4,1,1] y) <float[6,3,3,3] odd, float[4,6,3,3] even> {
        c = Conv(x, odd)  y = Conv(c, even) }";
    let (_, model) = quantize(&workspace_with(&weighted(graph, 0.0)), "--calibration samples --target ort-cpu");
    let filters = model.initializers(model.main()).filter_map(|value| model[value].constant());
    let [odd, even] = &Vec::from_iter(filters.filter(|of| of.rank() == 4).map(|of| of.to_i64s().unwrap()))[..] else {
        panic!("there are two weights");
    };
    assert!(odd.iter().all(|weight| weight.abs() <= 64));
    assert!(even.chunks(18).all(|pair| (0..9).all(|tap| (pair[tap] + pair[tap + 9]).abs() <= 128)));
}

#[test]
fn a_node_whose_operand_drowns_the_other_stays_in_float() {
    for step in ["Add(c, mask)", "Mul(c, gains)"] {
        let graph = format!(
            "g (float[N,2,2,2] x) => (float[N,2,2,2] y)
            <float[2,2,1,1] w, float[2,2,1,1] vv, float[2] mask = {{0, -1e4}}, float[2] gains = {{1, 255}}> {{
            c = Conv(x, w)  wide = {step}  s = Sigmoid(wide)  y = Conv(s, vv) }}"
        );
        let workspace = workspace_with(&weighted(&graph, 0.0));
        quantize(&workspace, "--calibration samples --target ort-cpu");
        let model = load(workspace.path("out.onnx")).unwrap();
        let wide = model.nodes(model.main()).find(|&node| model[node].op().is(&step[..3])).unwrap();
        assert!(model[model[wide].input(1).unwrap()].constant().is_some(), "the constant of {step} is rounded");
    }
}

#[test]
fn onnx_runtime_still_runs_a_decomposed_gelu_as_one_kernel() {
    let graph = "g (float[N,4,5,5] x) => (float[N,4,5,5] y)
        <float[8,4,1,1] w1, float[4,8,1,1] w2, float root = {1.4142135}, float one = {1}, float half = {0.5}> {
        c = Conv(x, w1)  d = Div(c, root)  e = Erf(d)  s = Add(e, one)  p = Mul(c, s)  g = Mul(p, half)  y = Conv(g, w2) }";
    let workspace = workspace_with(&weighted(graph, 0.0));
    let (_, model) = quantize(&workspace, "--calibration samples --target ort-cpu");
    let operators = Census::of(&check::ort_dump(&model, Level::All).unwrap()).operators;
    let counts = ["com.microsoft.QLinearConv", "com.microsoft.Gelu", "Erf"].map(|name| operators.get(name));
    assert_eq!(counts, [Some(&2), Some(&1), None], "{operators:?}");
    assert!(peak_error(&workspace, "y") < 0.03);
}
