//! Bad samples, options that do not fit together, and models that are not for quantizing.

use graphwright::half::f16;

use super::*;

#[test]
fn a_bad_sample_is_named_with_its_fault() {
    let graph = "g (float[N,2] x, float16[N,2] h) => (float[N,2] y) <float[2,2] w> {
        c = Cast <to = 1> (h)  s = Add(x, c)  y = MatMul(s, w) }";
    let workspace = workspace_with(&weighted(graph, 0.0));
    let floats = |shape: &[usize]| Tensor::new(shape, vec![1.0_f32; shape.iter().product()]).unwrap();
    let halves = |rows: usize, value| Some(Tensor::new(&[rows, 2], vec![value; 2 * rows]).unwrap());
    for (x, h, fault) in [
        (floats(&[1, 2]), None, "`h`"),
        (floats(&[1, 2]), Some(floats(&[1, 2])), "`h` must be float16"),
        (floats(&[1, 3]), halves(1, f16::ONE), "`x` must be"),
        (floats(&[1, 2]), halves(1, f16::NAN), "`h` holds NaN"),
        (floats(&[0, 2]), halves(0, f16::ONE), "no samples"),
    ] {
        let inputs: Tensors = [("x".into(), x)].into_iter().chain(h.map(|h| ("h".into(), h))).collect();
        npz::write(workspace.path("bad.npz"), &inputs).unwrap();
        for flags in ["--calibration samples bad.npz", "--bits 4 --calibration bad.npz", "--evaluate bad.npz"] {
            let message = refusal(&workspace, flags);
            ["bad.npz", fault].into_iter().for_each(|part| assert_contains(&message, part));
        }
    }
    quantize(&workspace, "--calibration samples");
    assert!(peak_error(&workspace, "y") < 0.03);
}

#[test]
fn options_that_do_not_fit_are_refused() {
    let workspace = workspace_with(&weighted(NETWORK, 0.0));
    for (flags, reason) in [
        ("--target ort-cpu", "needs typical inputs"),
        ("--bits 3", "4 or 8 bits"),
        ("--group-size 48", "power of two"),
        ("--bits 4 --scheme dynamic", "for the scheme `weights`"),
        ("--scheme dynamic --method entropy", "for static quantization"),
    ] {
        assert_contains(&refusal(&workspace, flags), reason);
    }
}

#[test]
fn a_quantized_model_is_left_as_it_is() {
    let workspace = workspace_with(&weighted(NETWORK, 0.0));
    for flags in ["--scheme static", "--form tensorrt", "--scheme dynamic", "--bits 4", "--bits 4 --target ort-cpu"] {
        quantize(&workspace, &format!("--calibration samples {flags}"));
        let ended = workspace.run("quantize out.onnx -o again.onnx --calibration samples", 0);
        assert_contains(&ended.stderr, "quantized already");
        assert!(
            std::fs::read(workspace.path("out.onnx")).unwrap() == std::fs::read(workspace.path("again.onnx")).unwrap()
        );
    }
}

#[test]
fn a_model_from_training_with_quantizers_has_no_ranges_to_save() {
    let graph = "g (float[N,2] x) => (float[N,2] y) <float[2,2] w, float s = {0.02}, int8 z = {0}> {
        q = QuantizeLinear(w, s, z)  d = DequantizeLinear(q, s, z)  t = Transpose(d)  y = MatMul(x, t) }";
    let workspace = workspace_with(&weighted(graph, 0.0));
    assert_contains(&refusal(&workspace, "--calibration samples --save-cache cache.json"), "quantized already");
}

#[test]
fn a_sample_that_gives_no_finite_number_measures_nothing() {
    let graph = "g (float[N,2] x) => (float[N,2] y) <float[2,2] w> { y = MatMul(x, w) }";
    let workspace = workspace_with(&weighted(graph, 0.0));
    let inputs = Tensors::from([("x".into(), Tensor::new(&[1, 2], vec![f32::INFINITY; 2]).unwrap())]);
    npz::write(workspace.path("huge.npz"), &inputs).unwrap();
    assert_contains(&refusal(&workspace, "--evaluate huge.npz"), "huge.npz: the float model gives no finite number");
}

#[test]
fn an_operator_that_onnx_runtime_lacks_costs_only_the_count_of_layers() {
    let graph = "g (float[N,2] x) => (float[N,2] y) <float[2,2] w> { p = MatMul(x, w)  y = mine.Foo(p) }";
    let mut model = weighted(graph, 0.0);
    model.header.opsets.import("mine", 1);
    let ended = workspace_with(&model).run("quantize model.onnx -o out.onnx", 0);
    assert_contains(&ended.stderr, "were not counted");
}

#[test]
fn extreme_magnitudes_are_quantized_well_or_not_at_all() {
    for (size, layers) in [("1e-12", 2), ("1e25", 2), ("1e-25", 1)] {
        let graph = format!(
            "g (float[N,8] x) => (float[N,8] y, float[N,8] z) <float[8,8] w, float[8,8] v, float size = {{{size}}}> {{
            a = Mul(x, size)  b = Abs(a)  y = MatMul(b, w)  z = MatMul(x, v) }}"
        );
        let workspace = workspace_with(&weighted(&graph, 0.0));
        assert_eq!(quantize(&workspace, "--calibration samples").0["quantized_layers"], layers, "{size}");
        assert!(peak_error(&workspace, "y") < 0.03, "{size}");
        quantize(&workspace, "--calibration samples --scheme dynamic");
        assert!(peak_error(&workspace, "y") < 0.03, "{size}");
    }
}
