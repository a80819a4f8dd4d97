//! ```text
//! y = Add(Conv<pads = 1>(x, w3x3, b), Conv(x, w1x1, c))   =>   y = Conv<pads = 1>(x, w3x3 + centred(w1x1), b + c)
//! ```
//!
//! A convolution is linear in its weights. If each tap of one Conv reads a position that a tap of the other
//! reads too, its weights can be added to that tap's. The two may lie apart in a longer sum.
//!
//! Both need the same input, groups, strides and output shape. A kernel is never enlarged to make room,
//! since a 3×1 and a 1×3 cost less than a 3×3.

use super::{finite_tensor, own_weights};
use crate::ir::ValueId;
use crate::ops::{AutoPad, Conv, Window};
use crate::rewrite::{Answer, Match, Miss, Node, Pass, Patch, Rule, Value, decline, matching, require};

pub const PASS: Pass = Pass::rounding(
    "summed-convs",
    "Merges Convs of one input whose results are added",
    &[Rule::on(&["Add", "Sum"], merge)],
);

/// Longer sums are looked at piece by piece.
const MAX_ADDENDS: usize = 8;

fn merge(root: Node) -> Answer {
    let (addends, sums) = flatten_sum(root);
    let convs: Vec<Node> = addends.iter().filter_map(|addend| addend.made_by("Conv").ok()).collect();
    let mut miss = Miss::NoMatch;
    for (&large, &small) in convs.iter().flat_map(|large| convs.iter().map(move |small| (large, small))) {
        let mut patch = root.patch();
        match merge_pair(&mut patch, large, small) {
            Ok(merged) => {
                let rest = addends.iter().filter(|addend| ![Some(large), Some(small)].contains(&addend.producer()));
                let rest: Vec<ValueId> = rest.map(|addend| addend.id).collect();
                let sum = match root.is("Sum") && !rest.is_empty() {
                    true => patch.node("Sum", [merged].into_iter().chain(rest)),
                    false => rest.into_iter().fold(merged, |sum, addend| patch.node("Add", [sum, addend])),
                };
                patch.absorb(sums).absorb([large, small]);
                return patch.finish(sum);
            }
            Err(other) => miss = miss.or(other),
        }
    }
    Err(miss)
}

/// The addends of a sum, looking into the Adds behind an Add if nothing else reads them, and those Adds.
fn flatten_sum(root: Node) -> (Vec<Value>, Vec<Node>) {
    let (mut addends, mut sums): (Vec<Value>, _) = (root.inputs().take(MAX_ADDENDS + 1).collect(), Vec::new());
    if addends.len() > MAX_ADDENDS {
        return (Vec::new(), sums);
    }
    let is_partial_sum =
        |addend: &Value| root.is("Add") && addend.sole_reader().is_some() && addend.made_by("Add").is_ok();
    while let Some(position) = addends.iter().position(is_partial_sum).filter(|_| addends.len() < MAX_ADDENDS) {
        let Some(sum) = addends[position].producer() else { break };
        addends.splice(position..=position, sum.inputs());
        sums.push(sum);
    }
    (addends, sums)
}

fn merge_pair(patch: &mut Patch, large: Node, small: Node) -> Match<ValueId> {
    matching!(large != small && large.input(0)? == small.input(0)?);
    for conv in [large, small] {
        require!(conv.output()?.sole_reader().is_some(), "{conv} is also used elsewhere");
    }
    let (outer, inner) = (Conv::of(&large.call()?)?, Conv::of(&small.call()?)?);
    let (weights, added) = (own_weights(large.input(1)?, large)?, small.input(1)?.constant()?);
    let is_alike = outer.group == inner.group && weights.shape().get(..2) == added.shape().get(..2);
    require!(is_alike && !weights.is_empty(), "{large} and {small} differ in their channels or groups");
    let taps = shared_taps(&outer.window, &inner.window)
        .ok_or_else(|| decline!("neither Conv reads every position that the other does"))?;

    let mut sums = weights.to_f64s()?;
    let kernels = sums.chunks_mut(outer.window.kernel.iter().product());
    for (kernel, added) in kernels.zip(added.to_f64s()?.chunks(taps.len())) {
        taps.iter().zip(added).for_each(|(&tap, weight)| kernel[tap] += weight);
    }
    let mut changes = vec![(1, patch.constant(finite_tensor(weights.dtype(), weights.shape(), &sums)?))];
    match (large.optional(2), small.optional(2)) {
        (Some(first), Some(second)) => {
            let (first, second) = (first.constant()?, second.constant()?.to_f64s()?);
            let sums: Vec<f64> = first.to_f64s()?.iter().zip(second).map(|(a, b)| a + b).collect();
            changes.push((2, patch.constant(finite_tensor(first.dtype(), first.shape(), &sums)?)));
        }
        (None, Some(bias)) => changes.push((2, bias.id)),
        _ => {}
    }
    patch.copy_first(large, &changes)
}

/// For each tap of `small`, the tap of `large` that reads the same position for every output.
fn shared_taps(large: &Window, small: &Window) -> Option<Vec<usize>> {
    let is_explicit = |window: &Window| matches!(window.auto_pad, AutoPad::NotSet | AutoPad::Valid);
    if !is_explicit(large) || !is_explicit(small) || large.strides != small.strides || small.kernel.contains(&0) {
        return None;
    }
    let rank = large.kernel.len();
    let mut taps = vec![0];
    for axis in 0..rank {
        let reach = |window: &Window| (window.kernel[axis] - 1) * window.dilations[axis];
        let padding = |window: &Window| window.pads[axis] + window.pads[rank + axis];
        if reach(large) + padding(small) != reach(small) + padding(large) {
            return None;
        }
        let tap_at = |tap: usize| {
            let offset = (tap * small.dilations[axis] + large.pads[axis]).checked_sub(small.pads[axis])?;
            (offset % large.dilations[axis] == 0 && offset <= reach(large)).then(|| offset / large.dilations[axis])
        };
        let along: Vec<usize> = (0..small.kernel[axis]).map(tap_at).collect::<Option<_>>()?;
        taps = taps.iter().flat_map(|outer| along.iter().map(move |tap| outer * large.kernel[axis] + tap)).collect();
    }
    Some(taps)
}
