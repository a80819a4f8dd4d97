//! `--max-loss`.

use super::*;

/// What `touchy` rounds away is amplified after it, which its own error does not show.
const TOUCHY: &str = "g (float[N,16] x) => (float[N,16] calm, float[N,16] wave)
    <float[16,16] w, float[16,16] uu, float[16,16] vvv, float speed = {40}> {
    first = MatMul(x, w)  t = Tanh(first)  calm = MatMul(t, uu)
    a = Abs(x)  touchy = MatMul(a, vvv)  b = Abs(touchy)  fast = Mul(b, speed)  wave = Sin(fast)
}";

#[test]
fn only_the_layer_at_fault_stays_in_float() {
    let workspace = workspace_with(&weighted(TOUCHY, 0.0));
    for scheme in ["static", "dynamic", "weights"] {
        let flags = format!("--calibration samples --target ort-cpu --scheme {scheme}");
        let warned = workspace.run(&format!("quantize model.onnx -o out.onnx {flags}"), 0).stderr;
        assert_contains(&warned, "--max-loss finds");

        let (report, _) = quantize(&workspace, &format!("{flags} --max-loss 0.05"));
        let [raised] = &report["budget"]["raised"].as_array().unwrap()[..] else { panic!("{}", report["budget"]) };
        assert_eq!([&raised["layer"], &raised["precision"]], ["touchy", "float32"]);
        assert_eq!([&report["calibration_runs"], &report["budget"]["runs"], &report["quantized_layers"]], [2, 1, 2]);
        assert!(report["loss"]["overall"].as_f64().unwrap() <= 0.05 && report["latency"]["after_ms"].is_f64());
        assert_eq!(peak_error(&workspace, "wave"), 0.0);
    }
}

#[test]
fn a_budget_that_cannot_be_kept_writes_nothing() {
    let workspace = workspace_with(&weighted(NETWORK, 0.0));
    let command = "quantize model.onnx -o out.onnx --calibration samples --save-cache cache.json --max-loss 1e-7";
    assert_contains(&workspace.run(command, 1).stdout, "Nothing was written");
    assert!(!workspace.path("out.onnx").exists() && !workspace.path("cache.json").exists());
    assert_contains(&refusal(&workspace, "--calibration samples/0.npz --max-loss 0.1"), "calibration does not use");
    assert_contains(
        &refusal(&workspace, "--calibration samples --evaluate ./samples/1.npz --max-loss 0.1"),
        "share some",
    );
    assert_contains(&refusal(&workspace, "--calibration samples --max-loss 0"), "above 0");
}

#[test]
fn a_result_of_no_use_is_not_written_even_without_a_budget() {
    // Rounding turns the small values into zeros, which have no logarithm.
    let graph = "g (float[N,1,8,8] x) => (float[N,2,8,8] y) <float[2,1,1,1] w> {
        c = Conv(x, w)  power = Mul(c, c)  y = Log(power) }";
    let workspace = workspace_with(&weighted(graph, 0.0));
    assert_contains(&workspace.run("quantize model.onnx -o out.onnx --calibration samples", 1).stdout, "Nothing was");
    assert!(!workspace.path("out.onnx").exists());
}

#[test]
fn float16_keeps_a_budget_too() {
    // In float16, the offset leaves hardly a digit of x.
    let graph = "g (float[N,16] x) => (float[N,16] calm, float[N,16] sharp)
        <float[16,16] w, float[16,16] vv, float offset = {1000}> {
        calm = MatMul(x, w)  far = Add(x, offset)  r = Relu(far)  back = Sub(r, offset)
        sharp = MatMul(back, vv) }";
    let workspace = workspace_with(&weighted(graph, 0.0));
    let command = "optimize model.onnx -o out.onnx --fp16 --engine native --inputs samples --max-loss";
    let budget = &workspace.json(&format!("{command} 0.002"), 0)["budget"];
    assert!(budget["loss"].as_f64().unwrap() <= 0.002 && !budget["raised"].as_array().unwrap().is_empty(), "{budget}");
    assert!(budget["weight_bytes_after"].as_u64() < budget["weight_bytes_before"].as_u64());
    assert!(peak_error(&workspace, "sharp") < 0.005);

    std::fs::remove_file(workspace.path("out.onnx")).unwrap();
    assert_contains(&workspace.run("optimize model.onnx -o out.onnx --fp16 --max-loss 0.1", 2).stderr, "--inputs");
    workspace.run(&format!("{command} 1e-9 --fp16-interface"), 1);
    assert!(!workspace.path("out.onnx").exists());
}
