//! ```text
//! y = Reshape(Transpose<perm = [0, 2, 1]>(Reshape(x, [B*H, S, D])), [B, H, D, S])
//!   =>   y = Transpose<perm = [0, 1, 3, 2]>(x)
//! y = Transpose<perm = [0, 2, 1]>(Reshape(Transpose<perm = [0, 2, 3, 1]>(x), [N, H*W, C]))
//!   =>   y = Reshape(x, [N, C, H*W])
//! ```
//!
//! A Reshape that only joins neighbouring axes commutes with a Transpose after it: the joined axes move as
//! a block. The Transpose then meets the operator on the other side, and one of the three is left.
//!
//! The sizes must provably agree; a Reshape that cuts across axes moves elements between them.

use super::{Permutation, transposed};
use crate::dim::Dim;
use crate::ops::Class;
use crate::passes::shapes::{proved_nonzero, reshape_to};
use crate::rewrite::{Answer, Match, Node, OrMiss, Pass, Roots, Rule, Value, decline, matching, require};

pub const PASS: Pass = Pass::exact(
    "reshaped-transpose",
    "Turns Reshape, Transpose, Reshape into one Transpose, and the reverse into one Reshape",
    &[Rule::new(Roots::Class(Class::Reshaping), between_reshapes), Rule::on(&["Transpose"], around_reshape)],
);

fn between_reshapes(last: Node) -> Answer {
    let (joined, perm) = transposed(last.input(0)?)?;
    let (first, x) = reshaped(joined)?;
    let perm = on_unjoined_axes(&perm, x, joined)?;
    require!(perm.apply(x.shape()?) == last.output()?.shape()?, "it does not restore the axes that {first} joins");

    let mut patch = last.patch();
    let result = patch.absorb(last.input(0)?.producer()).transpose(x.id, &perm);
    patch.finish(result)
}

fn around_reshape(last: Node) -> Answer {
    let (joined, second) = transposed(last.output()?)?;
    let (reshape, between) = reshaped(joined)?;
    let (x, first) = transposed(between)?;
    let second = on_unjoined_axes(&second, between, joined)?;
    matching!(first.len() == second.len() && first.then(&second).is_identity());

    let mut patch = last.patch();
    let result = reshape_to(&mut patch, x.id, x.shape()?, last.output()?.shape()?, &proved_nonzero(reshape))?;
    patch.finish(result)
}

fn reshaped(value: Value) -> Match<(Node, Value)> {
    let node = value.producer().filter(|node| node.class() == Class::Reshaping).or_miss()?;
    Ok((node, node.input(0)?))
}

/// The permutation of the axes of `x` that orders its elements as `perm` orders those of `joined`.
fn on_unjoined_axes(perm: &Permutation, x: Value, joined: Value) -> Match<Permutation> {
    let (from, to) = (x.shape()?, joined.shape()?);
    matching!(to.len() == perm.len() && to.len() <= from.len());
    let (mut blocks, mut start) = (Vec::new(), 0);
    for (axis, size) in to.iter().enumerate() {
        let least = if axis + 1 == to.len() { from.len() } else { start + 1 };
        let end = (least..=from.len()).find(|&end| from[start..end].iter().cloned().product::<Dim>() == *size);
        let end = end.ok_or_else(|| decline!("{joined} does not merely join neighbouring axes of {x}"))?;
        blocks.push(start..end);
        start = end;
    }
    matching!(start == from.len());
    Ok(perm.apply(&blocks).into_iter().flatten().collect::<Vec<_>>().into())
}
