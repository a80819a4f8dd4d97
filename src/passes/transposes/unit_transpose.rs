//! ```text
//! y = Reshape(Transpose<perm = [0, 2, 3, 1]>(x: [N, C, 1, 1]), [N, C])   =>   y = Squeeze(x)
//! y = Transpose<perm = [0, 2, 1]>(Unsqueeze<axes = [1]>(x))              =>   y = Unsqueeze<axes = [2]>(x)
//! ```
//!
//! Moving axes of size 1 leaves the elements in their order, so such a Transpose is a reshape, and merges
//! with a reshape beside it. If it does not even change the shape, it goes.
//!
//! A lone one stays, since it may yet cancel against another. A size that is not known is not taken for 1.

use super::transposed;
use crate::ops::Class;
use crate::passes::shapes::{applies_alike_to, proved_nonzero, reshape_to};
use crate::rewrite::{Answer, Match, Node, OrMiss, Pass, Roots, Rule, Value, matching};

pub const PASS: Pass = Pass::exact(
    "unit-transpose",
    "Merges a Transpose that only moves axes of size 1 with a reshape beside it",
    &[Rule::new(Roots::Class(Class::Reshaping), before_reshape), Rule::on(&["Transpose"], after_reshape)],
);

fn before_reshape(reshape: Node) -> Answer {
    let x = same_order(reshape.input(0)?)?;
    merge(reshape, x, reshape).or_else(|miss| {
        if !applies_alike_to(reshape, x) {
            return Err(miss);
        }
        let mut patch = reshape.patch();
        let result = patch.copy_first(reshape, &[(0, x.id)])?;
        patch.finish(result)
    })
}

fn after_reshape(transpose: Node) -> Answer {
    let between = same_order(transpose.output()?)?;
    if between.has_shape_of(transpose.output()?) {
        return transpose.forward(between);
    }
    let reshape = between.producer().filter(|node| node.class() == Class::Reshaping).or_miss()?;
    merge(transpose, reshape.input(0)?, reshape)
}

/// The input of the Transpose that makes `value`, if both hold their elements in the same order.
fn same_order(value: Value) -> Match<Value> {
    let (x, perm) = transposed(value)?;
    matching!(x.fact().shape.as_ref().is_some_and(|shape| perm.keeps_order_of(shape)));
    Ok(x)
}

fn merge(last: Node, x: Value, reshape: Node) -> Answer {
    let result = last.output()?;
    if x.has_shape_of(result) {
        return last.forward(x);
    }
    let mut patch = last.patch();
    let merged = reshape_to(&mut patch, reshape, x.id, [x.shape()?, result.shape()?], &proved_nonzero(reshape))?;
    patch.finish(merged)
}
