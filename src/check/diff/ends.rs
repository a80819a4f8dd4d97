//! Finding the places where two differing graphs come back to the same value, so that a region can end there.
//!
//! Without them, a model whose every layer has changed would be one region.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::outline::{Operand, Outline, Vertex};
use super::pairing::Partners;

/// Pairs of differing vertices that do the same job. No vertex is in two, so pairs never chain regions together.
pub(super) fn find(
    outlines: &[Outline; 2],
    partners: &Partners,
    differs: impl Fn(usize, usize) -> bool,
) -> Vec<[usize; 2]> {
    let mut is_taken = partners.each_ref().map(|side| vec![false; side.len()]);
    let mut take = |candidates: Vec<[usize; 2]>| -> Vec<[usize; 2]> {
        let mut claim = |&[was, is]: &[usize; 2]| {
            let is_pair = partners[0][was] == Some(is) || partners[0][was].is_none() || partners[1][is].is_none();
            let is_free = is_pair && differs(0, was) && differs(1, is) && !is_taken[0][was] && !is_taken[1][is];
            if is_free {
                (is_taken[0][was], is_taken[1][is]) = (true, true);
            }
            is_free
        };
        candidates.into_iter().filter(&mut claim).collect()
    };
    let mut ends = take(in_the_same_slot(outlines, partners));
    let named = take(with_the_same_name(outlines));
    // A weight may be read in the middle of a pattern, so it is the poorer sign.
    ends.extend(if named.is_empty() { take(with_the_same_weight(outlines)) } else { named });
    ends
}

/// What feeds the same slot of the same node. A further output, such as a cache, is not where a node's work ends.
fn in_the_same_slot([first, second]: &[Outline; 2], partners: &Partners) -> Vec<[usize; 2]> {
    let pairs = first.vertices.iter().zip(&partners[0]).filter_map(|(old, new)| Some((old, &second.vertices[(*new)?])));
    let operands = pairs.flat_map(|(old, new)| old.operands.iter().zip(&new.operands));
    let producers = operands.filter_map(|pair| match pair {
        (&Operand::Computed(was, 0), &Operand::Computed(is, 0)) if partners[0][was] != Some(is) => Some([was, is]),
        _ => None,
    });
    producers.collect()
}

/// Optimizers give a fused node's output the name that the pattern's had.
fn with_the_same_name([first, second]: &[Outline; 2]) -> Vec<[usize; 2]> {
    fn names(outline: &Outline) -> impl Iterator<Item = (u64, usize)> {
        outline.vertices.iter().enumerate().filter_map(|(index, vertex)| Some((vertex.name?, index)))
    }
    let old: FxHashMap<u64, usize> = names(first).collect();
    names(second).filter_map(|(name, is)| Some([*old.get(&name)?, is])).collect()
}

/// The readers of each constant that both graphs read just once, the latest first.
fn with_the_same_weight(outlines: &[Outline; 2]) -> Vec<[usize; 2]> {
    let mut readers = IndexMap::<u64, [Vec<usize>; 2]>::new();
    for (side, outline) in outlines.iter().enumerate() {
        for (index, Vertex { operands, .. }) in outline.vertices.iter().enumerate() {
            for operand in operands {
                if let Operand::Constant(_, content) = *operand {
                    readers.entry(content).or_default()[side].push(index);
                }
            }
        }
    }
    let sole = readers.values().rev().filter(|sides| sides.iter().all(|side| side.len() == 1));
    sole.map(|[was, is]| [was[0], is[0]]).collect()
}
