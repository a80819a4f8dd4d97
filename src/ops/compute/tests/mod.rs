//! Values worked out by hand. `tests/suite/operators` compares with ONNX Runtime and with inference.

mod elementwise;
mod products;
mod sequences;
mod statistics;
mod windows;

use super::support::*;
use crate::ir::Operator;
use crate::ops::Symbols;

fn with_call<R>(op: impl Into<Operator>, opset: i64, inputs: &[Fact], outputs: usize, act: impl Fn(&Call) -> R) -> R {
    act(&Call::new(&op.into(), opset, inputs.iter().map(Some), outputs, &Symbols::default()).unwrap())
}

fn run_all(op: impl Into<Operator>, opset: i64, inputs: &[Tensor], outputs: usize) -> Result<Vec<Tensor>> {
    with_call(op, opset, &inputs.iter().cloned().map(Fact::from).collect::<Vec<_>>(), outputs, |call| call.evaluate())
}

fn run(op: impl Into<Operator>, opset: i64, inputs: &[Tensor]) -> Result<Tensor> {
    Ok(run_all(op, opset, inputs, 1)?.remove(0))
}

fn infer(op: impl Into<Operator>, inputs: &[Fact]) -> Fact {
    with_call(op, 19, inputs, 1, |call| call.infer().unwrap().remove(0))
}

fn float(shape: &[usize], values: &[f32]) -> Tensor {
    Tensor::new(shape, values.to_vec()).unwrap()
}

fn ints(values: &[i64]) -> Tensor {
    Tensor::vector(values)
}

fn symbolic(elements: &[Dim]) -> Fact {
    shaped(Some(DType::I64), [elements.len().into()]).with_elements(elements.iter().cloned().map(Some))
}

fn cast_to(dtype: DType) -> Operator {
    Operator::new("Cast").with("to", i64::from(dtype.code()))
}

#[track_caller]
fn assert_near(tensor: &Tensor, shape: &[usize], values: &[f64]) {
    let near = tensor.to_f64s().unwrap().iter().zip(values).all(|(a, b)| (a - b).abs() < 1e-6);
    assert!(tensor.shape() == shape && near, "{tensor:?} is not {shape:?} {values:?}");
}
