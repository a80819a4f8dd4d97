use super::*;

#[test]
fn attention_averages_what_a_query_may_see() {
    let (zeros, values) = (float(&[1, 1, 2, 1], &[0.0; 2]), float(&[1, 1, 2, 1], &[2.0, 6.0]));
    let causal =
        run(Operator::new("Attention").with("is_causal", true), 23, &[zeros.clone(), zeros.clone(), values.clone()]);
    assert_near(&causal.unwrap(), &[1, 1, 2, 1], &[2.0, 4.0]);
    let mask = Tensor::new(&[2, 2], vec![false, false, false, true]).unwrap();
    assert_near(&run("Attention", 24, &[zeros.clone(), zeros, values, mask]).unwrap(), &[1, 1, 2, 1], &[0.0, 6.0]);
}

#[test]
fn linear_attention_accumulates_keys_times_values() {
    let op = Operator::new("LinearAttention")
        .with("q_num_heads", 1i64)
        .with("kv_num_heads", 1i64)
        .with("update_rule", "linear");
    let operands = [[1.0, 10.0], [2.0, 3.0], [4.0, 5.0]].map(|values| float(&[1, 2, 1], &values));
    let outputs = run_all(op, 27, &operands, 2).unwrap();
    assert_near(&outputs[0], &[1, 2, 1], &[8.0, 230.0]);
    assert_near(&outputs[1], &[1, 1, 1, 1], &[23.0]);
}

#[test]
fn a_causal_convolution_continues_from_its_state() {
    let operands = [
        float(&[1, 1, 2], &[1.0, 2.0]),
        float(&[1, 1, 2], &[10.0, 1.0]),
        float(&[1], &[0.5]),
        float(&[1, 1, 1], &[7.0]),
    ];
    let outputs = run_all("CausalConvWithState", 27, &operands, 2).unwrap();
    assert_eq!(outputs, [float(&[1, 1, 2], &[71.5, 12.5]), float(&[1, 1, 1], &[2.0])]);
}

#[test]
fn a_recurrence_can_put_the_batch_first() {
    let op = Operator::new("RNN")
        .with("layout", 1i64)
        .with("activations", crate::ir::AttrValue::Strings(vec!["Relu".into()]));
    let operands = [float(&[2, 2, 1], &[1.0, 2.0, 3.0, 4.0]), float(&[1, 1, 1], &[1.0]), float(&[1, 1, 1], &[10.0])];
    let outputs = run_all(op, 14, &operands, 2).unwrap();
    assert_eq!(outputs, [float(&[2, 2, 1, 1], &[1.0, 12.0, 3.0, 34.0]), float(&[2, 1, 1], &[12.0, 34.0])]);
}

#[test]
fn a_one_sided_transform_can_be_inverted() {
    let forward = Operator::new("DFT").with("onesided", true);
    let spectrum = run(forward.clone(), 20, &[float(&[4, 1], &[1.0, 2.0, 3.0, 4.0])]).unwrap();
    assert_near(&spectrum, &[3, 2], &[10.0, 0.0, -2.0, 2.0, -2.0, 0.0]);
    assert_near(&run(forward.with("inverse", true), 20, &[spectrum]).unwrap(), &[4, 1], &[1.0, 2.0, 3.0, 4.0]);
}
