//! Attention and the other operators of transformers.

use proptest::prelude::*;

use super::*;

/// Lengths around the widths of vectors and panels, and beyond one block of keys.
fn lengths() -> impl Strategy<Value = usize> {
    prop::sample::select(vec![1, 2, 4, 9, 17, 50, 101])
}

fn head_sizes() -> impl Strategy<Value = usize> {
    prop::sample::select(vec![1, 3, 8, 19])
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 30, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn spelled_out_attention_becomes_one_step(
        [batch, heads] in [1..3usize, 1..3usize],
        [queries, keys] in [lengths(), lengths()],
        [depth, width] in [head_sizes(), head_sizes()],
        mask in 0..4usize,
    ) {
        let mask = list(&[vec![keys], vec![batch, 1, 1, keys], vec![heads, queries, keys], vec![queries, 1]][mask]);
        let kernels = check(&format!(
            "g (float[{batch},{queries},{heads},{depth}] q, float[{batch},{keys},{heads},{depth}] k,
                float[{batch},1,{keys},{width}] v, float[{mask}] m) => (float[] y) <float root = {{0.3}}> {{
                qh = Transpose <perm = [0,2,1,3]> (q)  kh = Transpose <perm = [0,2,3,1]> (k)  p = MatMul(qh, kh)
                s = Div(p, root)  late = Neg(m)  a = Add(late, s)  e = Softmax(a)  o = MatMul(e, v)
                y = Transpose <perm = [0,2,1,3]> (o) }}"
        ));
        prop_assert_eq!(kernels, ["formula", "attention"]);
    }

    #[test]
    fn multi_head_attention_takes_masks_and_a_cache(
        queries in lengths(),
        past in prop::sample::select(vec![0usize, 1, 60]),
        size in head_sizes(),
        causal in 0..2usize,
        mask in 0..3usize,
    ) {
        let (keys, width) = (queries + past, 2 * size);
        let mask = list(&[vec![2], vec![2, keys], vec![2, queries, keys]][mask]);
        let (new, old) = (format!("float[2,{queries},{width}]"), format!("float[2,2,{past},{size}]"));
        let kernels = check(&format!(
            "g ({new} q, {new} k, {new} v, float[{}] wb, int32[{mask}] m, float[1,2,{queries},{keys}] b, {old} pk, {old} pv)
                => (float[] y, float[] nk, float[] nv) {{
                y, nk, nv = com.microsoft.MultiHeadAttention <num_heads = 2, unidirectional = {causal}, mask_filter_value = -5.0>
                    (q, k, v, wb, m, b, pk, pv) }}",
            3 * width,
        ));
        prop_assert!(kernels.contains(&"attention") && !kernels.contains(&"evaluator"));
    }
}

#[test]
fn long_heads_are_divided_among_threads() {
    for stack in ["", "2,"] {
        let kernels = check(&format!(
            "g (float[{stack}150,70] q, float[{stack}130,140] kv) => (float[] y) {{
                k, v = Split <axis = -1, num_outputs = 2> (kv)  p = com.microsoft.FusedMatMul <transB = 1, alpha = 0.2> (q, k)
                e = Softmax(p)  y = MatMul(e, v) }}"
        ));
        assert_eq!(kernels, ["attention"]);
    }
}

#[test]
fn infinite_masks_act_as_in_a_softmax() {
    // The first query sees nothing, the second only the last key, and the others all keys equally dimly.
    let score =
        |index: usize| [f32::NEG_INFINITY, 0.0, f32::MIN][usize::from(index >= 399) + usize::from(index >= 400)];
    let mask = Tensor::new(&[9, 200], (0..1800).map(score).collect()).unwrap();
    let graph = "g (float[9,4] q, float[4,200] k, float[200,5] v, float[9,200] m) => (float[] y) {
        p = MatMul(q, k)  a = Add(p, m)  e = Softmax(a)  y = MatMul(e, v) }";
    assert_eq!(check_with(graph, &[("m", mask)]), ["attention"]);
}

#[test]
fn weights_that_are_also_an_output_are_kept() {
    let graph = "g (float[9,4] q, float[4,6] k, float[6,5] v) => (float[] y, float[] e) {
        p = MatMul(q, k)  e = Softmax(p)  y = MatMul(e, v) }";
    assert_eq!(check(graph), ["gemm", "softmax", "gemm"]);
    assert!(!check(&graph.replace(", float[] e", "").replace("Softmax", "Softmax <axis = 0>")).contains(&"attention"));
}

#[test]
fn attention_projects_its_input_and_extends_its_cache() {
    let kernels = check(
        "g (float[2,5,7] x, float[7,24] w, float[24] wb, int32[2,8] m, float[2,2,2,3,4] past) => (float[] y, float[] present) {
            y, present = com.microsoft.Attention <num_heads = 2, unidirectional = 1, mask_filter_value = -5.0> (x, w, wb, m, past) }",
    );
    assert_eq!(kernels, ["packed gemm", "copy", "map", "attention"]);
    let kernels = check(
        "g (float[2,5,7] x, float[7,22] w, float[22] wb) => (float[] y) {
            y = com.microsoft.Attention <num_heads = 2, qkv_hidden_sizes = [8, 8, 6]> (x, w, wb) }",
    );
    assert_eq!(kernels, ["packed gemm", "attention"]);
}

#[test]
fn embeddings_are_summed_and_normalized() {
    for positions in ["", ", places"] {
        let kernels = check(&format!(
            "g (int32[2,5] ids, int32[2,5] kinds, float[3,9] w1, float[6,9] w2, float[2,9] w3, float[9] wg, float[9] wb,
                int32[2,5] m, int32[1,5] places) => (float[] y, int32[] counts, float[] sum) {{
                y, counts, sum = com.microsoft.EmbedLayerNormalization(ids, kinds, w1, w2, w3, wg, wb, m{positions}) }}"
        ));
        assert!(!kernels.contains(&"evaluator"));
    }
}

#[test]
fn standard_attention_shares_key_heads_and_gives_blind_queries_zeros() {
    for (queries, causal) in [(1, 1), (2, 0), (19, 0), (19, 1)] {
        let kernels = check(&format!(
            "g (float[2,{queries},24] q, float[2,2,10] k, float[2,2,10] v, bool[2,6,{queries},3] m, float[2,2,1,4] pk,
                float[2,2,1,5] pv) => (float[] y, float[] nk, float[] nv) <int64[1] a = {{0}}, int64[1] b = {{8}}, int64[1] c = {{2}}> {{
                narrow = Slice(k, a, b, c)
                y, nk, nv = Attention <q_num_heads = 6, kv_num_heads = 2, is_causal = {causal}> (q, narrow, v, m, pk, pv) }}"
        ));
        assert_eq!(kernels, ["copy", "copy", "map", "attention"]);
    }
}

#[test]
fn group_query_attention_refuses_impossible_lengths_and_missing_positions() {
    for (total, positions) in [(i32::MAX, "1,2"), (2, "1,0")] {
        let model = model(&format!(
            "g (float[1,2,8] x, float[4,4] t, int64[{positions}] p) => (y) <int32[1] last = {{1}}, int32 total = {{{total}}}> {{
                y = com.microsoft.GroupQueryAttention <num_heads = 1, kv_num_heads = 1, local_window_size = 1, do_rotary = 1>
                    (x, x, x, , , last, total, t, t, p) }}"
        ));
        let refusal = Plan::new(&model, &Options::default()).unwrap().run(&feed(&model, 1, 1)).unwrap_err();
        assert!(refusal.to_string().contains("GroupQueryAttention"), "{refusal}");
    }
}

#[test]
fn the_formula_of_group_query_attention_keeps_large_half_scores() {
    let model = model(
        "g (float16[1,2,8] x) => (y) <int32[1] last = {1}, int32 total = {2}> {
            y = com.microsoft.GroupQueryAttention <num_heads = 1, kv_num_heads = 1> (x, x, x, , , last, total) }",
    );
    let x = Tensor::from_f64s(DType::F16, &[1, 2, 8], &[100.0; 16]).unwrap();
    assert_eq!(interpret(&model, &Feed::from([("x".to_owned(), x.clone())])), [x]);
}
