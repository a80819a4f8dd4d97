//! Decoders against running all their tokens at once, and what planning for new sizes costs.

use std::sync::Arc;

use super::*;
use crate::exec::{Decoder, SlowOperator};

/// Ways to attend from `x` to the cache `past{n}_k` and `past{n}_v`, with `#` for the layer.
const ATTENTIONS: [&str; 4] = [
    "o#, present#_k, present#_v = Attention <q_num_heads = 4, kv_num_heads = 2, is_causal = 1> (q#, k#, k#, , past#_k, past#_v)",
    "o#, present#_k, present#_v = com.microsoft.GroupQueryAttention <num_heads = 4, kv_num_heads = 2> (q#, k#, k#, past#_k, past#_v, last, total)",
    "h#, present#_k, present#_v = com.microsoft.MultiHeadAttention <num_heads = 2, unidirectional = 1> (k#, k#, k#, , , , past#_k, past#_v)
     o# = Concat <axis = 2> (h#, h#)",
    "r# = Reshape(k#, heads)  t# = Transpose <perm = [0,2,1,3]> (r#)  present#_k = Concat <axis = 2> (past#_k, t#)
     present#_v = Concat <axis = 2> (past#_v, t#)  sum# = CumSum(present#_v, two)  own# = Gather <axis = 2> (sum#, places)
     u# = Transpose <perm = [0,2,1,3]> (own#)  h# = Reshape(u#, joined)  o# = Concat <axis = 2> (h#, h#)",
];

/// A language model of eight layers with random weights.
fn language_model(attention: &str) -> Arc<Plan> {
    let each = |text: &str| {
        (0..8).map(|n| text.replace('#', &n.to_string()).replace('@', &(n + 1).to_string())).collect::<String>()
    };
    let layer = format!("n# = LayerNormalization(x#, wg)  q# = MatMul(n#, wq)  k# = MatMul(n#, wk)  {attention}
        p# = MatMul(o#, wq)  a# = Add(p#, n#)  f# = MatMul(a#, wq)  g# = Tanh(f#)  e# = MatMul(g#, wq)  s# = Add(e#, a#)  i# = MatMul(s#, wq)  j# = Tanh(i#)  x@ = Add(j#, s#)\n");
    let mut model = model(&format!(
        "g (int64[N,S] input_ids, int64[N,T] attention_mask, int64[N,S] position_ids {}, float[11,8] we, float[200,8] wp, float[8] wg, float[8,8] wq,
            float[8,4] wk, float[8,11] wo) => (logits {}) <int64[1] one = {{1}}, int64 two = {{2}}, int64 zero = {{0}}, int32 less = {{1}},
            int64[4] heads = {{0,0,2,2}}, int64[3] joined = {{0,0,4}}> {{
            seen = ReduceSum <keepdims = 0> (attention_mask, one)  count = Cast <to = 6> (seen)  last = Sub(count, less)  total = ReduceMax <keepdims = 0> (count)
            places = Gather(position_ids, zero)  t = Gather(we, input_ids)  p = Gather(wp, position_ids)  x0 = Add(t, p) {} logits = MatMul(x8, wo) }}",
        each(", float[N,2,P,2] past#_k, float[N,2,P,2] past#_v"),
        each(", present#_k, present#_v"),
        each(&layer)
    ));
    let mut weights = feed(&model, 1, 1);
    for value in model[model.main()].inputs().iter().map(|port| port.value()).collect::<Vec<_>>() {
        let name = model[value].name.clone();
        weights
            .swap_remove(&name)
            .filter(|_| name.starts_with('w'))
            .into_iter()
            .for_each(|tensor| model.set_initializer(value, tensor));
    }
    model.freeze_defaults();
    Arc::new(Plan::new(&model, &Options::default()).unwrap())
}

fn prompt(rows: &[Vec<i64>]) -> Feed {
    Feed::from([("input_ids".to_owned(), Tensor::new(&[rows.len(), rows[0].len()], rows.concat()).unwrap())])
}

#[test]
fn token_by_token_gives_what_one_run_of_all_tokens_does() {
    for attention in ATTENTIONS {
        let plan = language_model(attention);
        let (mut decoder, mut rows) = (Decoder::new(Arc::clone(&plan)).unwrap(), vec![vec![1, 2, 3], vec![7, 0, 7]]);
        decoder.start(&prompt(&rows)).unwrap();
        // More tokens than the cache first has room for.
        let tokens = decoder.generate(70).unwrap().to_i64s().unwrap();
        rows.iter_mut().zip(tokens.chunks(70)).for_each(|(row, tokens)| row.extend(tokens.iter().chain(&[4, 5])));
        let (logits, timings) =
            decoder.profile(|decoder| decoder.extend(&Tensor::new(&[2, 2], vec![4i64, 5, 4, 5])?)).unwrap();
        let want = Decoder::new(plan).unwrap().start(&prompt(&rows)).unwrap();
        let error = logits
            .to_f64s()
            .unwrap()
            .iter()
            .zip(want.to_f64s().unwrap())
            .map(|(a, b)| (a - b).abs())
            .fold(0.0, f64::max);
        assert!(error < 2e-2, "{error} with {attention}");
        assert!(timings.iter().filter(|timing| timing.kernel == "append").count() >= 16, "{attention}");
    }
}

#[test]
fn a_token_plans_only_the_nodes_whose_sizes_change() {
    let plan = language_model(ATTENTIONS[0]);
    let mut decoder = Decoder::new(Arc::clone(&plan)).unwrap();
    decoder.start(&prompt(&[vec![1, 2]])).unwrap();
    decoder.generate(50).unwrap();
    let (planned, kept) = plan.stages.effort();
    decoder.generate(10).unwrap();
    let (later, still_kept) = plan.stages.effort();
    // One attention in each layer, and the nodes around the mask.
    assert!(later - planned <= 10 * 12 && plan.program.nodes.len() > 100, "{}", later - planned);
    assert_eq!(kept, still_kept);
}

#[test]
fn padding_on_either_side_of_a_prompt_is_passed_over() {
    let graph = "g (int64[N,S] input_ids, int64[N,T] attention_mask, int64[N,S] position_ids, float[N,P] past) => (logits, present) {
        f = Cast <to = 1> (position_ids)  present = Concat <axis = 1> (past, f)  last = Constant <value_ints = [2]> ()  logits = Unsqueeze(f, last) }";
    let (mut decoder, mut feed) = (
        Decoder::new(Plan::new(&model(graph), &Options::default()).unwrap()).unwrap(),
        prompt(&[vec![0; 3], vec![0; 3]]),
    );
    feed.insert("attention_mask".into(), Tensor::new(&[2, 3], vec![1i64, 0, 0, 0, 1, 1]).unwrap());
    assert_eq!(decoder.start(&feed).unwrap().to_f64s().unwrap(), [0.0, 1.0]);
    assert_eq!(decoder.extend(&Tensor::new(&[2, 1], vec![0i64; 2]).unwrap()).unwrap().to_f64s().unwrap(), [1.0, 2.0]);
}

#[test]
fn a_model_that_is_no_decoder_is_told_what_it_lacks() {
    let lack =
        |graph: &str| Decoder::new(Plan::new(&model(graph), &Options::default()).unwrap()).unwrap_err().to_string();
    assert_eq!(lack("g (float[1] x) => (y) { y = Neg(x) }"), "the model is not a decoder: it has no input `input_ids`");
    assert!(lack("g (int64[1,1] input_ids) => (y) { y = Neg(input_ids) }").contains("`past_key_values.0.key`"));
    assert!(
        lack("g (int64[1,1] input_ids) => (present_0) { present_0 = Neg(input_ids) }")
            .contains("`past_0` for its output `present_0`")
    );
}

#[test]
fn a_decoder_refuses_bad_tokens_and_starts_again_after_a_failure() {
    let mut decoder = Decoder::new(language_model(ATTENTIONS[0])).unwrap();
    assert!(decoder.generate(1).unwrap_err().to_string().contains("start it"));
    let first = decoder.start(&prompt(&[vec![1]])).unwrap();
    assert!(decoder.extend(&Tensor::vector([1i64])).unwrap_err().to_string().contains("in 1 rows"));
    assert!(decoder.extend(&Tensor::new(&[1, 1], vec![99i64]).unwrap()).unwrap_err().to_string().contains("index 99"));
    assert!(decoder.generate(1).is_err());
    assert_eq!(decoder.start(&prompt(&[vec![1]])).unwrap(), first);
}

#[test]
fn the_body_of_a_loop_is_planned_once_and_has_one_entry_for_each_step() {
    let graph = "g (int64 n, float[3] x) => (y) { y = Loop(n, , x) <body = b (int64 i, bool go, float[3] s) => (bool on, float[3] t) {
        on = Identity(go)  r = Relu(s)  t = Hardmax(r) }> }";
    let plan = Plan::new(&model(graph), &Options::default()).unwrap();
    let mut session = plan.session();
    session.set_input("n", &Tensor::scalar(100i64)).unwrap();
    session.set_input("x", &Tensor::vector([1f32, 2.0, 3.0])).unwrap();
    let mut timings = session.profile().unwrap();
    assert_eq!(
        timings.iter().map(|timing| timing.kernel).collect::<Vec<_>>(),
        ["activation", "evaluator", "copy", "control flow"]
    );
    assert_eq!(plan.stages.effort().0, 3);

    for (millis, slow) in [(1, 0), (9, 1)] {
        timings.iter_mut().for_each(|timing| {
            timing.time = std::time::Duration::from_millis(if timing.kernel == "evaluator" { millis } else { 9 })
        });
        assert_eq!(SlowOperator::among(&timings), vec![SlowOperator { op: "Hardmax".into(), share: 0.25 }; slow]);
    }
}
