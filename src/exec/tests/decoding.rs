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

fn generated(model: &Model, prompt: &Feed, count: usize) -> Vec<i64> {
    let mut decoder = Decoder::new(Plan::new(model, &Options::default()).unwrap()).unwrap();
    decoder.start(prompt).unwrap();
    decoder.generate(count).unwrap().to_i64s().unwrap()
}

/// Nodes that make `n`, an `int64` vector of one element, the likeliest token.
const VOTE: &str =
    "all = Constant <value_ints = [0,1,2,3,4,5,6,7,8,9]> ()  hit = Equal(all, n)  row = Cast <to = 1> (hit)
    first = Constant <value_ints = [0]> ()  logits = Unsqueeze(row, first)";

#[test]
fn the_cache_of_an_encoder_outlasts_the_placeholders_of_later_tokens() {
    let graph = format!(
        "g (int64[1,S] input_ids, float[1,E] encoded, float[1,P] past, bool[1] use_cache_branch) => (logits, present) {{
            present, n = If(use_cache_branch) <
                then_branch = t () => (float[] none, int64[] kept) {{
                    none = Constant <value = float[1,0] {{}}> ()  kept = Shape <start = 1> (past) }},
                else_branch = e () => (float[] own, int64[] made) {{ own = Neg(encoded)  made = Shape <start = 1> (own) }}>
            {VOTE} }}"
    );
    let mut feed = prompt(&[vec![1]]);
    feed.insert("encoded".into(), random(DType::F32, &[1, 4], 0));
    assert_eq!(generated(&model(&graph), &feed, 5), [4; 5]);
}

#[test]
fn a_cache_starts_empty_whichever_axis_counts_its_tokens() {
    let graph = |ids: &str, past: &str| {
        model(&format!(
            "g (int64[{ids}] input_ids, float[{past}] past) => (logits, present) {{ x = Cast <to = 1> (input_ids)
                t = Transpose(x)  present = Concat <axis = 0> (past, t)  n = Shape <end = 1> (present)  {VOTE} }}"
        ))
    };
    for (ids, past) in [("1,S", "P,1"), ("N,S", "P,N")] {
        assert_eq!(generated(&graph(ids, past), &prompt(&[vec![1, 2, 3]]), 3), [3, 4, 5], "{past}");
    }
    let mut unsure = Decoder::new(Plan::new(&graph("N,S", "P,1"), &Options::default()).unwrap()).unwrap();
    assert!(unsure.start(&prompt(&[vec![1]])).unwrap_err().to_string().contains("`past` is missing"));
}

#[test]
fn lengths_that_are_inputs_follow_the_tokens() {
    let graph = format!(
        "g (int64[1,S] input_ids, float[1,1,P,8] past_k, float[1,1,P,8] past_v, int32[1,1] last, int32 total,
            int32[1] past_sequence_length) => (logits, present_k, present_v) <int64[1] two = {{2}}, int64[3] wide = {{1,1,8}}> {{
            f = Cast <to = 1> (input_ids)  u = Unsqueeze(f, two)  x = Expand(u, wide)
            o, present_k, present_v = com.microsoft.GroupQueryAttention <num_heads = 1, kv_num_heads = 1> (x, x, x, past_k, past_v, last, total)
            kept = Shape <start = 2, end = 3> (present_k)  before = Cast <to = 7> (past_sequence_length)  n = Add(kept, before)  {VOTE} }}"
    );
    assert_eq!(generated(&model(&graph), &prompt(&[vec![1, 2]]), 4), [2, 5, 7, 9]);
}

#[test]
fn group_query_attention_gets_its_padding_at_the_end() {
    let mut decoder = Decoder::new(language_model(ATTENTIONS[1])).unwrap();
    let mut tokens_after = |row: [i64; 4], marks: [i64; 4]| {
        let mut feed = prompt(&[row.to_vec(), vec![5, 6, 7, 8]]);
        feed.insert("attention_mask".into(), Tensor::new(&[2, 4], [marks, [1; 4]].concat()).unwrap());
        (decoder.start(&feed).unwrap(), decoder.generate(4).unwrap())
    };
    assert_eq!(tokens_after([9, 9, 1, 2], [0, 0, 1, 1]), tokens_after([1, 2, 9, 9], [1, 1, 0, 0]));
}

#[test]
fn weights_that_are_also_inputs_are_packed() {
    let graph = "g (int64[1,S] input_ids, float[1,P] past, float[1,2] w = {1, 2}) => (logits, present) <int64[1] two = {2}> {
        x = Cast <to = 1> (input_ids)  present = Concat <axis = 1> (past, x)  u = Unsqueeze(x, two)  logits = MatMul(u, w) }";
    let mut decoder = Decoder::new(Plan::new(&model(graph), &Options::default()).unwrap()).unwrap();
    let (_, timings) = decoder.profile(|decoder| decoder.start(&prompt(&[vec![1]]))).unwrap();
    assert!(timings.iter().any(|timing| timing.kernel == "packed gemm"));
}

#[test]
fn one_name_for_new_cached_and_all_tokens_is_untied() {
    let mut model = model(&format!(
        "g (int64[1,S] input_ids, int64[1,S] attention_mask, float[1,S] past) => (logits, present) {{
            x = Cast <to = 1> (input_ids)  present = Concat <axis = 1> (past, x)  n = Shape <start = 1> (attention_mask)  {VOTE} }}"
    ));
    let refusal = Decoder::new(Plan::new(&model, &Options::default()).unwrap()).unwrap_err().to_string();
    assert!(refusal.starts_with("axis 1 of input `past` grows with each token"), "{refusal}");
    crate::exec::untie_growing_axes(&mut model);
    crate::passes::optimize(&mut model, &crate::passes::Options::default()).unwrap();
    assert_eq!(generated(&model, &prompt(&[vec![1, 2]]), 3), [2, 3, 4]);
}

#[test]
fn a_state_without_tokens_starts_as_zeros_for_each_row() {
    for (ids, past) in [("1,S", "B,8"), ("N,S", "B,8"), ("N,S", "batch_size,1")] {
        let graph = format!(
            "g (int64[{ids}] input_ids, float[{past}] past) => (logits, present) {{
                present = Exp(past)  n = Shape <end = 1> (present)  {VOTE} }}"
        );
        assert_eq!(generated(&model(&graph), &prompt(&[vec![1, 2, 3]]), 3), [1; 3], "{past}");
    }
}

#[test]
fn the_logits_of_padding_are_not_taken_for_those_of_a_token() {
    let graph = format!(
        "g (int64[1,S] input_ids, int64[1,T] attention_mask, float[1,P] past) => (logits, present) {{
            x = Cast <to = 1> (input_ids)  present = Concat <axis = 1> (past, x)  n = Shape <start = 1> (present)  {VOTE} }}"
    );
    let mut decoder = Decoder::new(Plan::new(&model(&graph), &Options::default()).unwrap()).unwrap();
    let mut start = |marks: Vec<i64>| {
        let mut feed = prompt(&[vec![1, 2]]);
        feed.insert("attention_mask".into(), Tensor::new(&[1, 2], marks).unwrap());
        decoder.start(&feed).map(drop).map_err(|error| error.to_string())
    };
    assert_eq!(start(vec![0, 1]), Ok(()));
    assert!(start(vec![1, 0]).unwrap_err().contains("only for the last position"));
}

#[test]
fn a_prompt_gets_logits_only_for_the_last_visible_token_of_each_row() {
    let logits_after = |tail: &str| {
        let graph = format!(
            "g (int64[N,S] input_ids, int64[N,T] attention_mask, float[N,P] past) => (logits, present)
                <int64[1] two = {{2}}, float[1,2] w = {{1, -2}}, float[2] bias = {{0, 10}}> {{
                x = Cast <to = 1> (input_ids)  present = Concat <axis = 1> (past, x)  u = Unsqueeze(x, two)
                p = MatMul(u, w)  {tail} }}"
        );
        let mut feed = prompt(&[vec![1, 2, 3], vec![4, 5, 6]]);
        feed.insert("attention_mask".into(), Tensor::new(&[2, 3], vec![1i64, 1, 1, 1, 1, 0]).unwrap());
        let mut decoder = Decoder::new(Plan::new(&model(&graph), &Options::default()).unwrap()).unwrap();
        let (logits, timings) = decoder.profile(|decoder| decoder.start(&feed)).unwrap();
        (logits.to_f64s().unwrap(), timings.iter().find(|timing| timing.kernel.contains("gemm")).unwrap().flops)
    };
    assert_eq!(logits_after("logits = Add(bias, p)"), (vec![3.0, 4.0, 5.0, 0.0], 2 * 2 * 2));
    // Here each token's logits depend on the earlier ones.
    let summed = logits_after("one = Constant <value_int = 1> ()  logits = CumSum(p, one)");
    assert_eq!(summed, (vec![6.0, -12.0, 9.0, -18.0], 2 * 6 * 2));
}

#[test]
fn a_cache_grows_in_place_inside_a_branch() {
    let graph = format!(
        "g (int64[1,S] input_ids, float[1,P] past, bool[1] use_cache_branch) => (logits, present) {{
            x = Cast <to = 1> (input_ids)
            present = If(use_cache_branch) <then_branch = later () => (longer) {{ longer = Concat <axis = 1> (past, x) }},
                else_branch = first () => (all) {{ all = Identity(x) }}>
            n = Shape <start = 1> (present)  {VOTE} }}"
    );
    let mut decoder = Decoder::new(Plan::new(&model(&graph), &Options::default()).unwrap()).unwrap();
    decoder.start(&prompt(&[vec![1, 2]])).unwrap();
    let (tokens, timings) = decoder.profile(|decoder| decoder.generate(5)).unwrap();
    assert_eq!(tokens.to_i64s().unwrap(), [2, 3, 4, 5, 6]);
    assert!(timings.iter().any(|timing| timing.kernel == "append"), "{timings:?}");
}
