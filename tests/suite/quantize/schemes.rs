//! Dynamic quantization, weights in blocks, and the choice among the schemes.

use super::*;

const ENCODER: &str = "g (int64[N,6] ids) => (float[N,6,32] y)
    <float[160,32] table, float[32,32] query, float[32,32] key, float[32,32] values, float[32,96] up, float[96] b,
     float[96,32] down> {
    x = Gather(table, ids)  q = MatMul(x, query)  k = MatMul(x, key)  v = MatMul(x, values)
    kt = Transpose <perm = [0, 2, 1]> (k)  s = MatMul(q, kt)  t = Tanh(s)  p = Softmax(t)  a = MatMul(p, v)
    u = MatMul(a, up)  biased = Add(u, b)  r = Relu(biased)  y = MatMul(r, down)
}";

const DECODER: &str = "g (int64[N,6] ids, float[N,1,2,64] past) => (float[N,6,96] logits, float[N,1,8,64] present)
    <float[96,64] table, float[64,40] up, float[40,64] down, int64[1] heads = {1}, float gain = {0.01}> {
    x = Gather(table, ids)  u = MatMul(x, up)  r = Tanh(u)  d = MatMul(r, down)  h = Add(x, d)
    new = Unsqueeze(h, heads)  present = Concat <axis = 2> (past, new)
    small = Mul(h, gain)  bounded = Tanh(small)  head = Transpose(table)  logits = MatMul(bounded, head)
}";

fn tensors_of_at_least(model: &Model, bytes: usize) -> usize {
    let constants = model.initializers(model.main()).filter_map(|value| model[value].constant());
    constants.filter(|tensor| tensor.byte_len() >= bytes).count()
}

#[test]
fn each_kind_of_model_gets_its_scheme_unless_another_is_given() {
    for (graph, flags, scheme) in [
        (NETWORK, "", "static"),
        (NETWORK, " --scheme dynamic", "dynamic"),
        (ENCODER, "", "dynamic"),
        (ENCODER, " --method min-max", "static"),
        (ENCODER, " --target openvino", "static"),
        (ENCODER, " --bits 4", "weights"),
        (DECODER, "", "weights"),
        (DECODER, " --scheme dynamic", "dynamic"),
        (DECODER, " --scheme static", "static"),
    ] {
        let (report, _) = quantize(&workspace_with(&weighted(graph, 0.0)), &format!("--calibration samples{flags}"));
        assert_eq!(report["scheme"], scheme, "{flags}");
        assert!(report["loss"]["overall"].as_f64().unwrap() < 0.25, "{scheme}{flags}: {}", report["loss"]);
    }
}

#[test]
fn an_encoder_needs_no_samples_and_runs_in_integers() {
    let workspace = workspace_with(&weighted(ENCODER, 0.0));
    for flags in ["--target ort-cpu", "--calibration samples"] {
        let (report, model) = quantize(&workspace, flags);
        let integer = report["runtime_layers"]["integer"].as_object().unwrap();
        assert_eq!(integer.values().map(|count| count.as_u64().unwrap()).sum::<u64>(), 5);
        assert!(!integer.contains_key("MatMulInteger"), "the scales are not fused");
        assert!(check::portability(&model).portable);
        assert!(report["weight_bytes_after"].as_f64().unwrap() < 0.3 * report["weight_bytes_before"].as_f64().unwrap());
        assert!(peak_error(&workspace, "y") < 0.08, "{flags}");
    }
}

#[test]
fn rows_of_very_different_sizes_get_their_own_scales() {
    let graph = "g (float[N,4,16] x) => (float[N,4,16] y) <float[16,16] w, float[4,1] sizes = {1000, 1, 1, 0},
        float[4,1] back = {0.001, 1, 1, 1}> { a = Mul(x, sizes)  b = Relu(a)  p = MatMul(b, w)  y = Mul(p, back) }";
    let workspace = workspace_with(&weighted(graph, 0.0));
    let (report, _) = quantize(&workspace, "--calibration samples --scheme dynamic");
    assert_eq!(report["precisions"], json!({"dynamic int8 by row": 1}));
    assert!(peak_error(&workspace, "y") < 0.03);
}

#[test]
fn a_tied_table_stays_one_tensor_in_every_form() {
    let workspace = workspace_with(&weighted(DECODER, 0.0));
    for (flags, allowed) in [
        ("--target ort-cpu --bits 4", 0.3),
        ("--target ort-cpu --bits 4 --calibration samples --group-size 16", 0.3),
        ("--target ort-cpu --bits 8 --calibration samples", 0.04),
        ("--bits 4 --calibration samples", 0.3),
        ("--bits 8", 0.04),
        ("--scheme dynamic", 0.06),
    ] {
        let (report, model) = quantize(&workspace, flags);
        assert_eq!(
            [&report["quantized_layers"], &report["runtime_layers"]["float"]],
            [&json!(4), &json!({})],
            "{flags}"
        );
        let table = if flags.contains("ort-cpu --bits 4") { 96 * 32 } else { 96 * 64 };
        assert_eq!(tensors_of_at_least(&model, table), 1, "{flags}");
        assert_eq!(check::portability(&model).portable, !flags.contains("ort-cpu"), "{flags}");
        assert!(peak_error(&workspace, "logits") < allowed, "{flags}");
    }
}

#[test]
fn a_shared_weight_is_stored_once_and_an_excluded_reader_keeps_the_floats() {
    let graph = "g (float[N,32] x) => (float[N,32] a, float[N,32] b, float[N,32] c) <float[32,32] w> {
        a = MatMul(x, w)  t = Tanh(a)  b = MatMul(t, w)  s = Sin(x)  c = MatMul(s, w) }";
    let workspace = workspace_with(&weighted(graph, 0.0));
    for scheme in ["static", "dynamic", "weights"] {
        let flags = format!("--calibration samples --target ort-cpu --scheme {scheme}");
        assert_eq!(tensors_of_at_least(&quantize(&workspace, &flags).1, 1024), 1);
        assert!(peak_error(&workspace, "b") < 0.08, "{scheme}");
        assert_eq!(tensors_of_at_least(&quantize(&workspace, &format!("{flags} --exclude c")).1, 1024), 2);
        assert_eq!(peak_error(&workspace, "c"), 0.0);
    }
}

#[test]
fn an_lstm_runs_in_integers_where_the_target_has_a_kernel() {
    let graph = r#"g (float[5,N,6] x) => (float[2,N,4] h) <float[2,16,6] w, float[2,16,4] r, float[2,32] b> {
        "", h = LSTM <hidden_size = 4, direction = "bidirectional"> (x, w, r, b) }"#;
    let workspace = workspace_with(&weighted(graph, 0.0));
    let (report, _) = quantize(&workspace, "--calibration samples --target ort-cpu");
    assert_eq!(report["runtime_layers"]["integer"], json!({"DynamicQuantizeLSTM": 1}));
    assert!(peak_error(&workspace, "h") < 0.06);
    let (report, model) = quantize(&workspace, "--target any");
    assert_eq!(report["precisions"], json!({"int8 storage": 1}));
    assert!(check::portability(&model).portable && peak_error(&workspace, "h") < 0.03);
}

#[test]
fn layers_in_branches_are_quantized_where_no_ranges_are_needed() {
    let graph = "g (float[N,16] x) => (float[N,16] y) <float[16,16] w, float zero = {0}> {
        sum = ReduceSum <keepdims = 0> (x)  is_positive = Greater(sum, zero)
        y = If(is_positive) <then_branch = a () => (float[N,16] p) { p = MatMul(x, w) },
                             else_branch = b () => (float[N,16] q) { n = Sin(x)  q = MatMul(n, w) }> }";
    let workspace = workspace_with(&weighted(graph, 0.0));
    for scheme in ["dynamic", "weights"] {
        let (report, _) = quantize(&workspace, &format!("--calibration samples --target ort-cpu --scheme {scheme}"));
        assert_eq!(report["quantized_layers"], 2);
        assert!(peak_error(&workspace, "y") < 0.03);
    }
    assert_contains(&refusal(&workspace, "--calibration samples --scheme static"), "inside a subgraph");

    // In standard ONNX, a weight of two branches cannot have blocks, and that of one must lie inside it.
    for (graph, precisions) in [
        (graph.to_owned(), json!({"dynamic int8 by row": 2})),
        (graph.replace("MatMul(n, w)", "Neg(n)"), json!({"8-bit blocks": 1})),
    ] {
        let workspace = workspace_with(&weighted(&graph, 0.0));
        assert_eq!(quantize(&workspace, "--scheme weights").0["precisions"], precisions);
        assert!(peak_error(&workspace, "y") < 0.03);
    }
}

#[test]
fn the_divergence_is_the_loss_only_where_it_sees_every_output() {
    let series =
        "g (float[N,16] past_values) => (float[N,1] logits) <float[16,1] w> { logits = MatMul(past_values, w) }";
    let with_value = DECODER.replace("present)\n", "present, float[N,6,64] h)\n");
    let with_state =
        "g (float[N,16] x, float[N,16] past) => (float[N,16] logits, float[N,16] present) <float[16,16] w> {
        logits = MatMul(x, w)  present = MatMul(past, w) }";
    for (graph, measure) in
        [(with_state, "rms_error"), (DECODER, "divergence"), (series, "rms_error"), (&with_value, "rms_error")]
    {
        let (report, _) = quantize(&workspace_with(&weighted(graph, 0.0)), "--calibration samples");
        assert_eq!(report["loss"]["measure"], measure, "{graph}");
    }
}

#[test]
fn four_bits_that_no_weight_gets_are_mentioned() {
    let graph = "g (float[N,1,4,4] x) => (float[N,2,4,4] y) <float[2,1,1,1] w> { y = Conv(x, w) }";
    let ended = workspace_with(&weighted(graph, 0.0)).run("quantize model.onnx -o out.onnx --bits 4", 0);
    assert_contains(&ended.stderr, "no weight has 4 bits");
}
