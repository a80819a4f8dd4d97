use super::*;

#[test]
fn a_zero_beta_ignores_the_bias() {
    let operands = [float(&[1, 2], &[1.0, 2.0]), float(&[2, 1], &[3.0, 4.0]), Tensor::scalar(f32::NAN)];
    assert_near(&run(Operator::new("Gemm").with("beta", 0f32), 13, &operands).unwrap(), &[1, 1], &[11.0]);
}

#[test]
fn gemm_takes_a_stack_from_opset_29() {
    let operands = [float(&[2, 2, 1], &[1.0, 2.0, 3.0, 4.0]), float(&[2, 1], &[10.0, 1.0])];
    let gemm = Operator::new("Gemm").with("transA", true);
    assert_near(&run(gemm.clone(), 29, &operands).unwrap(), &[2, 1, 1], &[12.0, 34.0]);
    assert!(run(gemm.clone(), 28, &operands).is_err());
    assert!(with_call(gemm, 29, &operands.map(Fact::from), 1, crate::ops::Gemm::of).is_err());
}

#[test]
fn an_empty_sum_is_zero() {
    assert_near(&run("MatMul", 13, &[float(&[2, 0], &[]), float(&[0, 1], &[])]).unwrap(), &[2, 1], &[0.0, 0.0]);
}

#[test]
fn a_huge_result_is_refused() {
    let result = run("MatMul", 13, &[float(&[1 << 20, 0], &[]), float(&[0, 1 << 20], &[])]);
    assert!(matches!(result, Err(crate::Error::Limit(_))));
}

#[test]
fn matmul_keeps_symbolic_sizes() {
    let (x, w) = (shaped(Some(DType::F32), ["b", "t", "k"].map(Dim::named)), float(&[2, 1], &[0.0; 2]).into());
    assert_eq!(infer("MatMul", &[x, w]).to_string(), "float[b,t,1]");
}

#[test]
fn each_row_chooses_its_weights() {
    let choices = Tensor::new(&[2, 1], vec![1i64, 0]).unwrap();
    let operands =
        [float(&[2, 1], &[2.0, 3.0]), float(&[2, 1, 1], &[10.0, 100.0]), choices, float(&[2, 1], &[1.0, 2.0])];
    assert_near(&run("GroupedMatMul", 29, &operands).unwrap(), &[2, 1, 1], &[202.0, 31.0]);
}

#[test]
fn einsum_and_det_of_a_matrix() {
    let matrix = [float(&[2, 2], &[0.0, 2.0, 3.0, 4.0])];
    assert_near(&run(Operator::new("Einsum").with("equation", "ii"), 12, &matrix).unwrap(), &[], &[4.0]);
    assert_near(&run("Det", 11, &matrix).unwrap(), &[], &[-6.0]);
}
