use super::*;

fn generate(graph: &str, trial: usize) -> (Sizes, Tensors) {
    let model = crate::text::parse(&format!("<ir_version: 8, opset_import: [\"\" : 17]> {graph}")).unwrap();
    let options = InputOptions::default();
    let generator = Generator::new(&model, &Facts::of(&model), &options).unwrap();
    generator.generate(generator.attempts().next().unwrap(), trial).unwrap()
}

#[test]
fn indices_cover_their_table_and_stay_inside_it() {
    let graph = "g (int32[200] i) => (float[200] y) <float[5] table = {1,2,3,4,5}, int64 two = {2}> {
            wide = Cast <to = 7> (i)  shifted = Add(wide, two)  y = Gather(table, shifted) }";
    let indices = generate(graph, 0).1["i"].to_i64s().unwrap();
    assert_eq!((indices.iter().min(), indices.iter().max()), (Some(&0), Some(&2)));
}

#[test]
fn a_mask_is_known_by_its_use_and_pads_later_rows() {
    let graph = "g (int64[N,5] m) => (float[N,5] y) <float one = {1}> { f = Cast <to = 1> (m)  y = Sub(one, f) }";
    assert_eq!(generate(graph, 1).1["m"].to_i64s().unwrap(), [1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 1, 0, 0, 0, 0]);
}

#[test]
fn a_decoders_mask_spans_the_cache_and_the_tokens() {
    let graph = "g (int64[B,new] ids, int64[B,total] mask, float[B,2,past,4] key) => (int64[B,new] y) {
            y = Identity(ids) }";
    let (small, large) = (generate(graph, 0).0, generate(graph, 1).0);
    assert_eq!(large["total"], large["past"] + large["new"]);
    assert!(small.iter().all(|(name, size)| large[name] != *size));
}

#[test]
fn lengths_fit_their_rows() {
    let graph = "g (float[B,T] x, int64[B] n) => (float[B,T] y) {
            y = ReverseSequence <batch_axis = 0, time_axis = 1> (x, n) }";
    assert_eq!(generate(graph, 1).1["n"].to_i64s().unwrap(), [12, 10, 8]);
}

#[test]
fn a_condition_takes_both_values() {
    let graph = "g (bool c) => (bool y) { y = Not(c) }";
    assert_ne!(generate(graph, 0).1["c"], generate(graph, 1).1["c"]);
}

#[test]
fn typical_sizes_make_no_huge_tensor() {
    let graph = "g (float[4,K] a) => (float[K,K] y) { t = Transpose(a)  y = MatMul(t, a) }";
    let model = crate::text::parse(&format!("<ir_version: 8, opset_import: [\"\" : 17]> {graph}")).unwrap();
    let options = InputOptions::default();
    let generator = Generator::new(&model, &Facts::of(&model), &options).unwrap();
    assert_eq!(generator.follow(&generator.typical_recipes(0, None)[0], 0).unwrap().0["K"], 1536);
}
