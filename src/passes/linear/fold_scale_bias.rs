//! ```text
//! y = Mul(Conv(x, w, b), s)                           =>   y = Conv(x, w * s, b * s)
//! y = Sub(c, Gemm(x, w, b))                           =>   y = Gemm(x, -w, c - b)
//! y = Div(MatMul(Transpose(MatMul(x, wq)), k), 8)     =>   y = MatMul(Transpose(MatMul(x, wq / 8)), k)
//! ```
//!
//! Mul, Div, Add and Sub by a constant, on either side, are a scale and a shift. Products and convolutions
//! are linear in their weights, so these fold backward; see `affine` for the producers and the paths to them.
//!
//! The constant may vary only from channel to channel, and must not broadcast the other operand. Every
//! value on the way must have no other reader. Folding forward, into the weights of a later Conv, is left to
//! `fold_input_scale`.

use super::affine::{Affine, fold};
use crate::passes::guards::check_no_broadcast;
use crate::passes::scaling::Term;
use crate::rewrite::{Answer, Match, Miss, Node, Pass, Rule, Value, matching, require};

pub const PASS: Pass = Pass::rounding(
    "fold-scale-bias",
    "Folds Mul, Div, Add and Sub by constants into the weights before them",
    &[Rule::on(&["Mul", "Div", "Add", "Sub"], fold_arithmetic)],
);

/// Larger constants are masks and position tables, which are not worth reading.
const MAX_TERMS: usize = 1 << 18;

fn fold_arithmetic(node: Node) -> Answer {
    let [left, right] = node.operands()?;
    matching!(left.is_stored() != right.is_stored());
    let (x, constant) = if right.is_stored() { (left, right) } else { (right, left) };
    let term: fn(f64) -> Term = match (node.op().op_type.as_str(), right.is_stored()) {
        ("Mul", _) => Term::scaling,
        ("Add", _) => Term::shifting,
        ("Div", true) => |divisor| Term::scaling(1.0 / divisor),
        ("Sub", true) => |amount| Term::shifting(-amount),
        ("Sub", false) => |shift| Term { scale: -1.0, shift },
        _ => return Err(Miss::NoMatch),
    };
    fold(node, x, as_affine(x, constant, term))
}

fn as_affine(x: Value, constant: Value, term: fn(f64) -> Term) -> Match<Affine> {
    let tensor = constant.constant()?;
    if let Some(number) = constant.scalar().filter(|_| tensor.rank() == 0) {
        return Ok(Affine::uniform(term(number)));
    }
    check_no_broadcast(x, constant)?;
    require!(!tensor.is_empty(), "{constant} is empty");

    // The channels are the axes from the first to the last along which the constant varies.
    let (sizes, shape) = (tensor.shape(), x.shape()?);
    let aligned = &shape[shape.len() - sizes.len()..];
    let is_full = |axis: usize| aligned[axis].as_usize() == Some(sizes[axis]);
    let first = sizes.iter().position(|&size| size > 1).unwrap_or(0);
    let end = sizes.iter().rposition(|&size| size > 1).map_or(0, |last| last + 1);
    require!((first..end).all(is_full) && tensor.len() <= MAX_TERMS, "{constant} does not have one number per channel");
    let terms: Vec<Term> = tensor.to_f64s()?.into_iter().map(term).collect();
    Ok(Affine::ahead_of(&aligned[end..], &terms))
}
