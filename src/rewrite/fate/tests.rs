//! The fates that the built-in rules record.

use crate::passes::{Options, optimize};

/// Each fate in a run of one pass, as `label Kind heirs`, sorted.
fn fates(pass: &str, graph: &str) -> Vec<String> {
    let mut model = crate::text::parse(&format!("<ir_version: 8, opset_import: [\"\" : 17]> g {graph}")).unwrap();
    let original = model.clone();
    let record = optimize(&mut model, &Options { only: vec![pass.into()], ..Options::default() }).unwrap();
    let mut lines = Vec::new();
    for fate in record.rewrites.iter().flat_map(|rewrite| &rewrite.fates) {
        let heirs: String = fate.heirs.iter().map(|&heir| format!(" {}", model[heir].op())).collect();
        lines.push(format!("{} {:?}{heirs}", original.label(fate.node), fate.kind));
    }
    lines.sort();
    lines
}

#[test]
fn a_normalization_is_fused_into_each_conv_and_not_into_their_sum() {
    let graph = "(float[1,1,2,2] p, float[1,1,2,2] q) => (float[1,1,2,2] y)
        <float[1,1,1,1] v = {2}, float[1,1,1,1] w = {3}, float[1] k = {4}> {
        a = Conv(p, v)  b = Conv(q, w)  sum = Add(a, b)  y = BatchNormalization(sum, k, k, k, k) }";
    let expected = ["a Rewritten Conv", "b Rewritten Conv", "sum Rewritten Add", "y Fused Conv Conv"];
    assert_eq!(fates("fold-batch-norm", graph), expected);
}

#[test]
fn transposes_cancel_around_a_node_whose_constant_changes() {
    let graph = "(float[2,3] x) => (float[2,3] y) <float[3,2] k = {1, 2, 3, 4, 5, 6}> {
        t = Transpose(x)  sum = Add(t, k)  y = Transpose(sum) }";
    assert_eq!(fates("push-transposes", graph), ["sum Rewritten Add", "t Cancelled", "y Cancelled"]);
}

#[test]
fn a_transpose_cancels_against_one_that_stays() {
    let graph = "(float[2,3] x) => (float[2,3] y, float[3,2] t) {
        a = Neg(x)  t = Transpose(a)  back = Transpose(t)  y = Abs(back) }";
    assert_eq!(fates("merge-transposes", graph), ["back Cancelled"]);
}

#[test]
fn a_decomposed_node_names_every_new_node_that_computes() {
    let text = "<ir_version: 8, opset_import: [\"\" : 17, \"com.microsoft\" : 1]>
        g (float[2,4] x, float[4] b) => (float[2,4] y) { y = com.microsoft.BiasGelu(x, b) }";
    let mut model = crate::text::parse(text).unwrap();
    let record =
        optimize(&mut model, &Options { target: crate::target::Target::OpenCv, ..Options::default() }).unwrap();
    let first = &record.rewrites[0];
    assert!(first.added.len() > 1);
    assert_eq!(first.fates[0].heirs, first.added);
}

#[test]
fn nodes_that_prepare_the_ids_of_a_fused_embedding_are_no_heirs() {
    let graph =
        "(int64[1,S] ids) => (float[1,S,2] y) <float[2,2] words = {1, 2, 3, 4}, float[2,2] places = {5, 1, 7, 9},
        float[2] g = {1, 1}, int64 zero = {0}, int64 one = {1}> {
        s = Shape(ids)  n = Gather(s, one)  r = Range(zero, n, one)
        w = Gather(words, ids)  p = Gather(places, r)  a = Add(w, p)  y = LayerNormalization(a, g, g) }";
    let fused = "com.microsoft.EmbedLayerNormalization";
    let mut found = fates("embed-layer-norm", graph);
    found.retain(|line| !line.ends_with("Dead"));
    assert_eq!(found, ["a Fused", "p Rewritten", "w Fused", "y Fused"].map(|fate| format!("{fate} {fused}")));
}

#[test]
fn a_duplicate_is_merged_with_its_twin() {
    let graph = "(float[2] x) => (float[2] y) { a = Neg(x)  b = Neg(x)  y = Add(a, b) }";
    assert_eq!(fates("common-subexpressions", graph), ["b Merged Neg"]);
}

#[test]
fn only_the_branch_that_is_taken_has_heirs() {
    let graph = "(float[2] x) => (float[2] y) <bool c = {1}> { y = If(c) <
        then_branch = t () => (float[2] a) { a = Neg(x) }, else_branch = e () => (float[2] b) { b = Neg(x) }> }";
    assert_eq!(fates("constant-if", graph), ["a Copied Neg", "b NotTaken", "y Inlined Neg"]);
}

#[test]
fn nodes_without_an_heir_say_why() {
    let graph = "(float[2] x) => (int64[1] y) { a = Neg(x)  copy = Identity(a)  size = Shape(copy)  y = Abs(size) }";
    assert_eq!(fates("identity", graph), ["copy Bypassed"]);
    assert_eq!(fates("constant-folding", graph), ["a Dead", "copy Dead", "size Folded", "y Folded"]);
}

#[test]
fn the_arithmetic_behind_a_reshape_is_dead_and_not_fused() {
    let graph = "(float[N,2,3] x) => (float[N,6] y) <int64[1] rest = {6}> {
        n = Shape <end = 1> (x)  target = Concat <axis = 0> (n, rest)  y = Reshape(x, target) }";
    assert_eq!(fates("reshape-targets", graph), ["n Dead", "target Dead", "y Rewritten Reshape"]);
}
