//! ```text
//! y = MatMul(MatMul(x, wq), Mul(k, s))   =>   y = MatMul(MatMul(x, wq * s), k)
//! y = MatMul(Mul(q, r), Mul(k, s))       =>   y = MatMul(Mul(q, r * s), k)
//! ```
//!
//! A number that scales one factor of a product may as well scale the other. Attention often scales both
//! queries and keys, and keys that come from a cache have no weights behind them, but the queries do.
//!
//! This is for products of two computed tensors. Weights that come after the scale are left alone, since the
//! scale may be the last step of a decomposed GELU. In float16, moving a scale could make a value overflow.

use super::affine::{Affine, search};
use crate::passes::scaling::{Term, scaled_operand};
use crate::rewrite::{Answer, Node, OrMiss, Pass, Rule, matching, require};
use crate::tensor::{DType, Tensor};

pub const PASS: Pass = Pass::rounding(
    "move-operand-scale",
    "Moves a scale from one factor of a MatMul into the weights or scale of the other",
    &[Rule::on(&["Mul", "Div"], into_other_weights), Rule::on(&["MatMul"], into_other_scale)],
);

fn into_other_weights(scale: Node) -> Answer {
    let scaled = scale.output()?;
    let (x, factor) = scaled_operand(scaled)?;
    let matmul = scaled.sole_reader().filter(|reader| reader.is("MatMul") && reader.shares_graph(scale));
    let matmul = matmul.or_miss()?;
    let [a, b] = matmul.operands()?;
    let other = if a == scaled { b } else { a };
    let plan = search(other, matmul, &Affine::uniform(Term::scaling(factor)))?;
    require!(factor.abs() <= 1.0 || x.dtype()? != DType::F16, "a larger factor could overflow in float16");

    let mut patch = scale.patch();
    let folded = plan.write(&mut patch)?;
    if folded != other.id {
        patch.replace(other, folded);
    }
    patch.finish(x)
}

fn into_other_scale(matmul: Node) -> Answer {
    let [a, b] = matmul.operands()?;
    matching!(a != b);
    let ((left, first), (right, second)) = (scaled_operand(a)?, scaled_operand(b)?);
    let dtype = a.dtype()?;
    require!(matches!(dtype, DType::F32 | DType::F64), "one scale for both factors could leave the range of {dtype}");
    require!(((first * second) as f32).is_normal(), "the product of the scales is out of range");

    let mut patch = matmul.patch();
    let factor = patch.constant(Tensor::from_f64s(dtype, &[], &[first * second])?);
    let scaled = patch.absorb(a.producer()).absorb(b.producer()).node("Mul", [left.id, factor]);
    let product = patch.node("MatMul", [scaled, right.id]);
    patch.finish(product)
}
