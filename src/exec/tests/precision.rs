//! Half-precision graphs, which run on the `f32` kernels, and dynamically quantized ones.

use super::*;

#[test]
fn half_precision_is_widened_around_each_step() {
    let kernels = check(
        "g (float16[2,9,8] x, float16[8,8] w, float16[8] wb) => (float16[] y, float[] z, bool[] b) {
            p = MatMul(x, w)  a = Add(p, wb)  r = Add(a, x)  n = LayerNormalization(r, wb)  t = Transpose(n)
            y = Softmax(t)  z = Cast <to = 1> (x)  b = Less(x, wb) }",
    );
    let computing: Vec<_> = kernels.into_iter().filter(|kernel| !["half", "copy"].contains(kernel)).collect();
    assert_eq!(computing, ["packed gemm", "layer norm", "softmax", "formula"]);
}

#[test]
fn half_precision_convolutions_have_a_kernel() {
    let kernels = check("g (float16[1,3,5,5] x, float16[4,3,2,2] w) => (float16[] y) { c = Conv(x, w)  y = Relu(c) }");
    assert!(!kernels.contains(&"evaluator") && !kernels.contains(&"activation"), "{kernels:?}");
}

#[test]
fn a_cast_to_half_precision_is_never_skipped() {
    let graph = "g (float[1,1] x, float[1,1] w) => (float[] y) {
        p = MatMul(x, w)  h = Cast <to = 10> (p)  f = Cast <to = 1> (h)  y = Relu(f) }";
    let large = Tensor::new(&[1, 1], vec![300f32]).unwrap();
    check_with(graph, &[("x", large.clone()), ("w", large)]);
}

#[test]
fn integer_products_are_exact() {
    for (b, zeros) in [("w", "wz"), ("b", "z")] {
        let kernels = check(&format!(
            "g (uint8[2,3,600] a, int8[600,5] {b}, uint8 az, int8[5] {zeros}) => (int32[] y) {{
                y = MatMulInteger(a, {b}, az, {zeros}) }}"
        ));
        assert!(!kernels.contains(&"evaluator"));
    }
    // The sum is odd and beyond 2^24, so `f32` cannot hold it.
    let full = |shape: &[usize]| Tensor::new(shape, vec![255u8; 601]).unwrap();
    let graph = "g (uint8[1,601] a, uint8[601,1] w) => (int32[] y) { y = MatMulInteger(a, w) }";
    check_with(graph, &[("a", full(&[1, 601])), ("w", full(&[601, 1]))]);
}

#[test]
fn dynamic_quantization_gives_the_evaluators_levels() {
    let graph = "g (float[N] x) => (uint8[] y, float scale, uint8 zero) { y, scale, zero = DynamicQuantizeLinear(x) }";
    let ties = Tensor::vector([-1f32, 0.5, 1.5, 2.5, 254.0]);
    for x in [random(DType::F32, &[1001], 7), ties, Tensor::vector([0f32; 3]), Tensor::vector([-3f32, -2.0])] {
        assert_eq!(check_with(graph, &[("x", x)]), ["quantize"]);
    }
}

#[test]
fn quantized_products_scale_their_result() {
    let kernels = check(
        "g (float[2,3,40] x, int8[40,7] w, float[7] ws, int8[7] wz, float[7] wb, uint8[3,40] a, float s, uint8 z)
            => (float[] y, float[] v) {
            d = com.microsoft.DynamicQuantizeMatMul(x, w, ws, wz, wb)  y = Relu(d)
            v = com.microsoft.MatMulIntegerToFloat(a, w, s, ws, z) }",
    );
    assert!(!kernels.contains(&"evaluator") && !kernels.contains(&"activation"), "{kernels:?}");
}

#[test]
fn a_half_precision_clip_stops_at_its_own_largest_number() {
    let x = Tensor::from_f64s(DType::F16, &[2], &[f64::NEG_INFINITY, f64::INFINITY]).unwrap();
    let plan = Plan::new(&model("g (float16[2] x) => (float16[] y) { y = Clip(x) }"), &Options::default()).unwrap();
    assert_eq!(plan.run(&Feed::from([("x".into(), x)])).unwrap()["y"].to_f64s().unwrap(), [-65504.0, 65504.0]);
}
