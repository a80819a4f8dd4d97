//! Index maps: each element of both sides comes from the same elements of the operands, through the same functions.
//!
//! ```text
//! Transpose(Relu(Transpose(x)))   =>   Relu(x)          at [i, j], both are Relu(x[i·W + j])
//! ```
//!
//! [`elements`](crate::prove::elements) follows an element at a symbolic position back through Reshape, Transpose,
//! Slice, Concat, Gather and their like. No arithmetic is rearranged on the way, so equal expressions have equal bits.
//! The position and the sizes are symbols, which is why one comparison covers all of them.
//!
//! A rewrite may also store a constant in another layout. Two reads of constants are therefore compared by content,
//! at every position that the indices can take.

use crate::dim::Dim;
use crate::prove::claim::Claim;
use crate::prove::elements::{Elements, Expr, Grid, Index};
use crate::tensor::Tensor;

pub(super) fn proves(claim: &Claim, elements: &Elements) -> bool {
    elements.pieces.iter().all(|(domain, [before, after])| same_bits(claim, &domain.ranges, before, after))
}

fn same_bits(claim: &Claim, ranges: &[Dim], a: &Expr, b: &Expr) -> bool {
    let same = |a, b| same_bits(claim, ranges, a, b);
    match (a, b) {
        (Expr::Apply(f, a), Expr::Apply(g, b)) if f == g && a.len() == b.len() => {
            let swapped = || matches!((&a[..], &b[..]), ([a, x], [y, b]) if f.commutes && same(a, b) && same(x, y));
            a.iter().zip(b).all(|(a, b)| same(a, b)) || swapped()
        }
        _ => {
            a == b || stored(claim, a).zip(stored(claim, b)).and_then(|(a, b)| same_content(ranges, a, b)) == Some(true)
        }
    }
}

/// The constant that an expression reads, and where.
fn stored<'a>(claim: &'a Claim, expr: &'a Expr) -> Option<(&'a Tensor, Index)> {
    match expr {
        Expr::Number(scalar) => Some((scalar, Index::default())),
        Expr::Read(term, offset) => Some((claim.fact(*term).constant()?, offset.clone())),
        _ => None,
    }
}

fn same_content(ranges: &[Dim], (a, in_a): (&Tensor, Index), (b, in_b): (&Tensor, Index)) -> Option<bool> {
    let size = a.dtype().size().filter(|_| a.dtype() == b.dtype())?;
    let grid = Grid::of(&in_a, ranges)?.union(&Grid::of(&in_b, ranges)?)?;
    let bytes = |tensor, at: usize| Tensor::bytes(tensor).get(at * size..(at + 1) * size);
    Some(grid.walk(&in_a)?.zip(grid.walk(&in_b)?).all(|(i, j)| bytes(a, i).is_some() && bytes(a, i) == bytes(b, j)))
}
