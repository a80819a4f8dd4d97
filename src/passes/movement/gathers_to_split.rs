//! ```text
//! a = Slice(x, 0:2)  b = Gather(x, [2])  c = Slice(x, 3:6)   =>   a, b, c = Split(x, [2, 1, 3])
//! ```
//!
//! The pieces must cover one axis of static size, without gap or overlap. One Split then reads `x` once.
//!
//! A Gather with a scalar index also drops the axis, which takes a Squeeze after the Split. That Squeeze is free
//! where a reshape follows and absorbs it. The pass declines if the Squeezes would leave more nodes than before.

use std::ops::Range;

use super::{static_size, taken_run};
use crate::ops::Class;
use crate::rewrite::{Answer, Match, Node, OrMiss, Pass, Rule, matching, require};

pub const PASS: Pass = Pass::exact(
    "gathers-to-split",
    "Turns Gathers and Slices that cover an axis into one Split",
    &[Rule::on(&["Gather", "Slice"], split)],
);

fn split(first: Node) -> Answer {
    let data = first.input(0)?;
    // Sizes have their own pass, which writes Gathers.
    matching!(data.sole_reader().is_none() && data.fact().known_elements().is_none());
    let (axis, run) = taken_run(first)?;
    matching!(run.start == 0);
    let pieces = covering_pieces(first, axis, run)?;
    let dtype = data.dtype()?;
    require!(dtype.size() >= Some(4) || dtype.is_float(), "runtimes have no Split kernel for {dtype}");

    let drops_axis =
        |piece: Node| piece.is("Gather") && piece.input(1).is_ok_and(|index| index.fact().rank() == Some(0));
    let is_absorbed = |piece: Node| {
        piece.output().is_ok_and(|out| !out.is_output() && out.readers().all(|next| next.class() == Class::Reshaping))
    };
    let squeezes = pieces.iter().filter(|&&(piece, _)| drops_axis(piece) && !is_absorbed(piece)).count();
    require!(squeezes < pieces.len(), "a Split and {squeezes} Squeezes would be more nodes than the Gathers");

    let mut patch = first.patch();
    let parts = patch.split(data.id, axis as i64, pieces.iter().map(|&(_, length)| length as i64).collect::<Vec<_>>());
    for (&(piece, _), mut part) in pieces.iter().zip(parts) {
        if drops_axis(piece) {
            part = patch.squeeze(part, [axis as i64]);
        }
        patch.absorb([piece]).replace(piece.output()?, part);
    }
    Ok(patch)
}

/// Readers of the same tensor that follow on from `first` to the end of the axis, with their lengths.
fn covering_pieces(first: Node, axis: usize, run: Range<usize>) -> Match<Vec<(Node, usize)>> {
    let data = first.input(0)?;
    let siblings = data.readers().filter(|other| other.optional(0) == Some(data) && other.shares_graph(first));
    let mut runs: Vec<_> =
        siblings.filter_map(|other| Some((other, taken_run(other).ok().filter(|t| t.0 == axis)?.1))).collect();
    runs.sort_by_key(|(other, run)| (run.start, other.id));
    let (mut pieces, mut end) = (vec![(first, run.len())], run.end);
    for (other, run) in runs {
        if run.start == end {
            pieces.push((other, run.len()));
            end = run.end;
        }
    }
    matching!(pieces.len() > 1 && end == static_size(data, axis).or_miss()?);
    Ok(pieces)
}
