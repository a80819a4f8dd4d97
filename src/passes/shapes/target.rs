//! Writing a change of shape with constants only.

use crate::dim::Dim;
use crate::ir::{Operator, ValueId};
use crate::ops::{self, Builder};
use crate::rewrite::{Match, Node, Value, decline, require};
use crate::target::Pitfall;

/// A constant Reshape target that turns `from` into `to` in every run.
///
/// A size that keeps its place is a 0, and one other unknown size is a -1. The two do not mix freely: a runtime
/// cannot infer the -1 when a copied size is 0, so an empty batch would fail where it used to run. Sizes in
/// `nonzero` are known not to be 0 in any run that succeeded before.
pub fn constant_target(from: &[Dim], to: &[Dim], nonzero: &[Dim]) -> Match<Vec<i64>> {
    let entry = |(axis, size): (usize, &Dim)| match size.as_int() {
        Some(number) if number > 0 => number,
        _ if from.get(axis) == Some(size) => 0,
        _ => -1,
    };
    let target: Vec<i64> = to.iter().enumerate().map(entry).collect();
    let sizes_marked =
        |mark: i64| to.iter().zip(&target).filter(move |&(_, &entry)| entry == mark).map(|(size, _)| size);
    let mut inferred = sizes_marked(-1);
    let Some(unknown) = inferred.next() else { return Ok(target) };
    if let Some(second) = inferred.next() {
        return Err(decline!("a constant target can infer one size, but not both {unknown} and {second}"));
    }
    for copied in sizes_marked(0) {
        let is_positive = copied.lower_bound() > Some(0) || nonzero.contains(copied);
        require!(is_positive, "a constant target could not infer {unknown} when {copied} is 0");
    }
    Ok(target)
}

/// The sizes of a reshape's result that are positive whenever it succeeds.
pub fn proved_nonzero(node: Node) -> Vec<Dim> {
    let result = node.output_at(0).and_then(|output| output.fact().shape.as_deref()).unwrap_or_default();
    // Inference learns only from nodes that always run, and this one may be in a branch.
    let call = node.call().ok().filter(|_| node.is("Reshape"));
    let own = call.and_then(|call| Some(ops::Reshape::of(&call).ok()?.positive_sizes(&call, result)));
    result.iter().filter(|size| node.is_never_zero(size)).cloned().chain(own.into_iter().flatten()).collect()
}

/// One node that turns `data` from one shape into the other, and reads no computed value besides.
pub fn reshape_to(
    builder: &mut Builder,
    root: Node,
    data: ValueId,
    [from, to]: [&[Dim]; 2],
    nonzero: &[Dim],
) -> Match<ValueId> {
    if let Some(axes) = extra_ones(from, to) {
        return Ok(builder.unsqueeze(data, axes));
    }
    if let Some(axes) = extra_ones(to, from) {
        return Ok(builder.squeeze(data, axes));
    }
    let flattens = |axis: &usize| {
        let (outer, inner) = from.split_at(*axis);
        to == [outer.iter().cloned().product::<Dim>(), inner.iter().cloned().product()]
    };
    match (constant_target(from, to, nonzero), (0..=from.len()).find(flattens)) {
        (Ok(target), _) => Ok(builder.reshape(data, target)),
        (Err(_), Some(axis)) if builder.opset() >= 9 => {
            if from.iter().filter(|size| size.as_int().is_none()).count() > 1 {
                root.settings().avoid(Pitfall::FlattenOfOpenSizes)?;
            }
            Ok(builder.node(Operator::new("Flatten").with("axis", axis as i64), [data]))
        }
        (Err(miss), _) => Err(miss),
    }
}

/// The axes of size 1 that `long` has on top of `short`, if nothing else differs.
fn extra_ones(short: &[Dim], long: &[Dim]) -> Option<Vec<i64>> {
    let mut remaining = short.iter().peekable();
    let mut axes = Vec::new();
    for (axis, size) in (0..).zip(long) {
        if remaining.next_if_eq(&size).is_none() {
            axes.push((*size == 1).then_some(axis)?);
        }
    }
    (remaining.next().is_none() && !axes.is_empty()).then_some(axes)
}

/// Whether a Reshape would give the same shape if it read `data`: no entry of its target copies, or only a 0 for a 0.
pub fn applies_alike_to(reshape: Node, data: Value) -> bool {
    let Some(call) = reshape.call().ok().filter(|_| reshape.is("Reshape")) else { return false };
    let result = reshape.output_at(0).and_then(|output| output.fact().shape.as_ref());
    let Some((view, result)) = ops::Reshape::of(&call).ok().zip(result) else { return false };
    let copies_alike = |axis: usize, size: &Dim| match data.fact().shape.as_ref().and_then(|shape| shape.get(axis)) {
        Some(copied) => call.limits().is_zero_only_with(size, copied),
        None => reshape.is_never_zero(size),
    };
    let stays = |(axis, (entry, size)): (usize, (&Option<Dim>, &Dim))| {
        entry.as_ref().is_some_and(|entry| *entry == -1 || (entry == size && copies_alike(axis, size)))
    };
    view.allow_zero || view.target.iter().zip(result).enumerate().all(stays)
}
