//! ```text
//! y = Reshape(Transpose<perm = [0, 2, 1]>(Reshape(x, [B*H, S, D])), [B, H, D, S])
//!   =>   y = Transpose<perm = [0, 1, 3, 2]>(x)
//! y = Transpose<perm = [0, 2, 1]>(Reshape(Transpose<perm = [0, 2, 3, 1]>(x), [N, H*W, C]))
//!   =>   y = Reshape(x, [N, C, H*W])
//! ```
//!
//! A Reshape that only joins neighbouring axes, or adds axes of size 1, commutes with a Transpose after it:
//! the joined axes move as a block. Transposes then meet and merge, and so do reshapes.
//!
//! The sizes must provably agree; a Reshape that cuts across axes moves elements between them.

use super::{Permutation, transposed};
use crate::dim::Dim;
use crate::ops::Class;
use crate::passes::shapes::{proved_nonzero, reshape_to};
use crate::rewrite::{Answer, Match, Node, OrMiss, Pass, Roots, Rule, Value, decline, matching};

pub const PASS: Pass = Pass::exact(
    "reshaped-transpose",
    "Merges Reshapes across a Transpose, and Transposes across a Reshape",
    &[Rule::new(Roots::Class(Class::Reshaping), between_reshapes), Rule::on(&["Transpose"], around_reshape)],
);

fn between_reshapes(last: Node) -> Answer {
    let (joined, perm) = transposed(last.input(0)?)?;
    let (first, x) = reshaped(joined)?;
    let perm = on_unjoined_axes(&perm, x, joined)?;
    rewrite(last, x, &perm, &[proved_nonzero(first), proved_nonzero(last)].concat())
}

fn around_reshape(last: Node) -> Answer {
    let (joined, second) = transposed(last.output()?)?;
    let (reshape, between) = reshaped(joined)?;
    let (x, first) = transposed(between)?;
    let second = on_unjoined_axes(&second, between, joined)?;
    matching!(first.len() == second.len());
    rewrite(last, x, &first.then(&second), &proved_nonzero(reshape))
}

/// Replaces `last` and the two nodes before it by a Transpose of `x` and a reshape, as far as these are needed.
fn rewrite(last: Node, x: Value, perm: &Permutation, nonzero: &[Dim]) -> Answer {
    let (mut shape, wanted) = (x.shape()?.to_vec(), last.output()?.shape()?);
    matching!(shape.len() == perm.len());
    let middle = last.input(0)?.producer().or_miss()?;
    let (mut patch, mut result) = (last.patch(), x.id);
    if !perm.keeps_order_of(&shape) {
        (result, shape) = (patch.absorb([middle]).transpose(result, perm), perm.apply(&shape));
        if shape != wanted {
            // Two new nodes are a gain only if all three old ones go.
            patch.absorb(middle.input(0)?.producer());
        }
    }
    if shape != wanted {
        result = reshape_to(&mut patch, last, result, [&shape, wanted], nonzero)?;
    }
    patch.finish(result)
}

fn reshaped(value: Value) -> Match<(Node, Value)> {
    let node = value.producer().filter(|node| node.class() == Class::Reshaping).or_miss()?;
    Ok((node, node.input(0)?))
}

/// The permutation of the axes of `x` that orders its elements as `perm` orders those of `joined`.
fn on_unjoined_axes(perm: &Permutation, x: Value, joined: Value) -> Match<Permutation> {
    let (from, to) = (x.shape()?, joined.shape()?);
    let long_axes = |shape: &[Dim]| shape.iter().filter(|&size| *size != 1).count();
    matching!(to.len() == perm.len() && long_axes(to) <= long_axes(from));
    let (mut blocks, mut start) = (Vec::new(), 0);
    for (axis, size) in to.iter().enumerate() {
        let least = if axis + 1 == to.len() { from.len() } else { start };
        let end = (least..=from.len()).find(|&end| from[start..end].iter().cloned().product::<Dim>() == *size);
        let end = end.ok_or_else(|| decline!("{joined} does not merely join neighbouring axes of {x}"))?;
        blocks.push(start..end);
        start = end;
    }
    matching!(start == from.len());
    Ok(perm.apply(&blocks).into_iter().flatten().collect::<Vec<_>>().into())
}
