//! Matrix products, and what they take over from the nodes after them.

use proptest::prelude::*;

use super::*;

fn sizes() -> impl Strategy<Value = usize> {
    prop::sample::select(vec![1, 2, 3, 7, 9, 16, 17, 49])
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn stacks_broadcast_and_take_an_epilogue(
        [m, k, n] in [sizes(), sizes(), sizes()],
        stack in prop::collection::vec((1..4usize, 0..3usize), 0..3),
        skipped in 0..2usize,
        b in prop::sample::select(vec!["b", "w"]),
    ) {
        let side = |alone: usize| stack.iter().map(move |&(size, owner)| if owner == alone { 1 } else { size });
        let a_shape: Vec<_> = side(0).chain([m, k]).collect();
        let b_shape: Vec<_> = side(1).skip(skipped).chain([k, n]).collect();
        let kernels = check(&format!(
            "g (float[{}] a, float[{}] {b}, float[{n}] wc) => (float[] y) {{
                p = MatMul(a, {b})  r = Tanh(p)  q = MatMul(a, {b})  s = Add(wc, q)  t = Add(s, r)  y = Relu(t) }}",
            list(&a_shape),
            list(&b_shape),
        ));
        prop_assert_eq!(kernels.iter().filter(|kernel| **kernel != "copy").count(), 2);
    }

    #[test]
    fn gemm_takes_all_its_attributes(
        [m, k, n] in [sizes(), sizes(), sizes()],
        [trans_a, trans_b] in [0..2usize, 0..2usize],
        bias in 0..5usize,
        b in prop::sample::select(vec!["b", "w"]),
    ) {
        let (a_shape, b_shape) = (list(&[[m, k], [k, m]][trans_a]), list(&[[k, n], [n, k]][trans_b]));
        let c_shape = list(&[vec![1], vec![n], vec![m, 1], vec![1, n], vec![m, n]][bias]);
        let kernels = check(&format!(
            r#"g (float[{a_shape}] a, float[{b_shape}] {b}, float[{c_shape}] c) => (float[] y) {{
                f = com.microsoft.FusedGemm <transA = {trans_a}, transB = {trans_b}, alpha = 0.5, beta = -2.0,
                    activation = "LeakyRelu", activation_alpha = 0.1> (a, {b}, c)
                y = Add(f, c) }}"#
        ));
        prop_assert_eq!(kernels, [if b == "w" { "packed gemm" } else { "gemm" }, "arithmetic"]);
    }
}

#[test]
fn vectors_are_rows_on_the_left_and_columns_on_the_right() {
    for (a, b) in [("5", "5"), ("5", "2,5,3"), ("2,3,5", "5"), ("5", "5,3")] {
        let graph = format!("g (float[{a}] a, float[{b}] b) => (float[] y) {{ y = MatMul(a, b) }}");
        assert_eq!(check(&graph), ["gemm"]);
    }
}

#[test]
fn a_bias_after_a_column_vector_is_not_taken_for_one_along_the_columns() {
    check("g (float[3,5] a, float[5] w, float[3] c) => (float[] y) { p = MatMul(a, w)  y = Add(p, c) }");
    check("g (float[3,5] a, float[5,3] w, float[3,1] c) => (float[] y) { p = MatMul(a, w)  y = Add(p, c) }");
}

#[test]
fn the_epilogue_reaches_across_reshapes() {
    let kernels = check(
        "g (float[2,3,4] x, float[4,4] w, float[4] wb) => (float[] y) { f = Flatten <axis = 2> (x)  p = Gemm(f, w, wb)
            s = Shape(x)  r = Reshape(p, s)  a = Add(x, r)  y = Gelu(a) }",
    );
    assert_eq!(kernels, ["packed gemm"]);
}

#[test]
fn a_product_that_is_also_an_output_is_kept() {
    let graph = "g (float[3,4] x, float[4,4] w) => (float[] p, float[] y) { p = MatMul(x, w)  y = Relu(p) }";
    assert_eq!(check(graph), ["packed gemm", "activation"]);
}

#[test]
fn one_weight_is_packed_once_for_each_orientation() {
    check("g (float[4,4] x, float[4,4] w) => (float[] y) { p = Gemm(x, w)  y = Gemm <transB = 1> (p, w) }");
}

#[test]
fn empty_operands_give_zeros_or_nothing() {
    check(
        "g (float[3,0] a, float[0,2] b, float[0,3] c) => (float[] y, float[] z) { y = MatMul(a, b)  z = MatMul(c, y) }",
    );
}

#[test]
fn a_product_takes_over_the_sum_of_a_skip_normalization() {
    let kernels = check(
        "g (float[2,3,20] x, float[20,20] w, float[20] wg, float[20] wb) => (float[] y, float[] sum, float[] z) {
            p = MatMul(x, w)  y, , , sum = com.microsoft.SkipLayerNormalization(x, p, wg, wb, wg)
            q = MatMul(y, w)  g = com.microsoft.BiasGelu(q, wb)  z = com.microsoft.SkipSimplifiedLayerNormalization(g, y, wg, wb) }",
    );
    assert_eq!(kernels, ["packed gemm", "layer norm", "packed gemm", "arithmetic", "arithmetic", "layer norm"]);
}

#[test]
fn fused_matmul_transposes_without_a_copy() {
    let kernels = check(
        "g (float[4,2,3] a, float[5,2,4] b) => (float[] y) {
            y = com.microsoft.FusedMatMul <alpha = 0.5, transA = 1, transB = 1, transBatchA = 1, transBatchB = 1> (a, b) }",
    );
    assert_eq!(kernels, ["gemm"]);
}
