//! ```text
//! y = Gemm(Transpose(a), b, c)     =>   y = Gemm<transA = 1>(a, b, c)
//! y = MatMul(a, Transpose(b))      =>   y = Gemm<transB = 1>(a, b)
//! y = Transpose(Gemm(a, b, c))     =>   y = Gemm<transA = 1, transB = 1>(b, a, cᵀ)
//! ```
//!
//! Gemm reads a transposed matrix where it lies, and `(a·b)ᵀ = bᵀ·aᵀ`.
//!
//! A MatMul must multiply two matrices, and Gemm needs opset 11 to go without a bias. A bias must be a
//! constant to be transposed for free.

use super::{check_runs_as_gemm, own_weights};
use crate::ir::Operator;
use crate::ops::{self, Gemm};
use crate::passes::transposes::transposed;
use crate::rewrite::{Answer, Match, Node, Pass, Rule, Value, matching, require};

pub const PASS: Pass = Pass::rounding(
    "gemm-transpose",
    "Absorbs Transposes before and after a product of matrices into Gemm",
    &[Rule::on(&["Gemm", "MatMul"], absorb_operands), Rule::on(&["Transpose"], absorb_result)],
);

fn absorb_operands(product: Node) -> Answer {
    let (a, b) = (product.input(0)?, product.input(1)?);
    let sources = [a, b].map(|operand| transposed_matrix(operand).ok());
    matching!(sources.iter().any(Option::is_some));
    let (op, [trans_a, trans_b]) = as_gemm(product)?;

    let op = with_flags(op, [trans_a ^ sources[0].is_some(), trans_b ^ sources[1].is_some()]);
    let inputs = [sources[0].or(Some(a)), sources[1].or(Some(b)), product.optional(2)];
    let mut patch = product.patch();
    let result = patch.node(op, inputs.map(|input| input.map(|input| input.id)));
    patch.finish(result)
}

fn absorb_result(transpose: Node) -> Answer {
    let y = transposed_matrix(transpose.output()?)?;
    let product = y.made_by("Gemm").or_else(|_| y.made_by("MatMul"))?;
    let (op, [trans_a, trans_b]) = as_gemm(product)?;

    let mut patch = transpose.patch();
    let mut inputs = vec![product.input(1)?.id, product.input(0)?.id];
    if let Some(bias) = product.optional(2) {
        let bias = own_weights(bias, product)?;
        let matrix = bias.reshape(&[&[1, 1][..2usize.saturating_sub(bias.rank())], bias.shape()].concat())?;
        inputs.push(patch.constant(ops::transpose(&matrix, &[1, 0])?));
    }
    let result = patch.absorb([product]).node(with_flags(op, [!trans_b, !trans_a]), inputs);
    patch.finish(result)
}

/// The matrix of which `value` is the transpose.
fn transposed_matrix(value: Value) -> Match<Value> {
    let (matrix, perm) = transposed(value)?;
    matching!(*perm == [1, 0]);
    Ok(matrix)
}

/// The Gemm that a node is or can become, with its `transA` and `transB`.
fn as_gemm(product: Node) -> Match<(Operator, [bool; 2])> {
    if product.is("Gemm") {
        let view = Gemm::of(&product.call()?)?;
        return Ok((product.op().clone(), [view.trans_a, view.trans_b]));
    }
    matching!(product.inputs().all(|operand| operand.fact().rank() == Some(2)));
    check_runs_as_gemm(product)?;
    require!(product.opset() >= 11, "Gemm needs a bias before opset 11");
    Ok((Operator::new("Gemm"), [false; 2]))
}

fn with_flags(mut op: Operator, flags: [bool; 2]) -> Operator {
    for (name, is_set) in ["transA", "transB"].into_iter().zip(flags) {
        match is_set {
            true => op.attributes.set(name, true),
            false => drop(op.attributes.remove(name)),
        }
    }
    op
}
