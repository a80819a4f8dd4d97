//! Finding the axis of an input that holds an image's channels.

use crate::ir::{DeclaredDim, DimSize, Model, NodeId, Use, ValueId};
use crate::ops::Trait;

/// How many values are visited on the way from an input to its first convolution.
const MAX_VISITS: usize = 32;

/// The axis that is denoted so, or that a convolution reads so, or else one of a size that channels have. `listed` is
/// the number of means or deviations.
pub(super) fn channel_axis(
    model: &Model,
    input: ValueId,
    dims: &[DeclaredDim],
    listed: Option<usize>,
) -> Option<usize> {
    let places = [dims.len() - 3, dims.len() - 1].into_iter();
    let is_denoted = |&axis: &usize| dims[axis].denotation.as_deref() == Some("DATA_CHANNEL");
    let is_likely = |&axis: &usize| match dims[axis].size {
        DimSize::Value(size @ 0..) => size <= 4 || Some(size as usize) == listed,
        _ => false,
    };
    let convolved = || {
        first_convolution(model, input).map(|(_, axis)| axis).filter(|axis| dims.len() == 4 && [1, 3].contains(axis))
    };
    places.clone().find(is_denoted).or_else(convolved).or(places.clone().find(is_likely))
}

/// How many channels the first Conv takes, if it reads them on this axis of the input.
pub(super) fn convolved_channels(model: &Model, input: ValueId, axis: usize) -> Option<usize> {
    let (conv, _) =
        first_convolution(model, input).filter(|&(conv, own)| own == axis && model[conv].op().is("Conv"))?;
    let groups = usize::try_from(model[conv].op().attributes.int("group").ok()?.unwrap_or(1)).ok()?;
    model[model[conv].input(1)?].initializer()?.dense()?.shape().get(1)?.checked_mul(groups)
}

/// Follows an input of rank 4 through Transposes and elementwise nodes. Gives a convolution, and the input's axis that
/// it takes for the channels.
fn first_convolution(model: &Model, input: ValueId) -> Option<(NodeId, usize)> {
    let (mut found, mut visited) = (vec![(input, [0, 1, 2, 3])], 0);
    while let Some(&(value, axes)) = found.get(visited).filter(|_| visited < MAX_VISITS) {
        visited += 1;
        for &reader in model[value].uses().iter().take(MAX_VISITS) {
            let Use::Node(node, slot) = reader else { continue };
            if slot == 0 && crate::infer::entry(model, node).is_some_and(|op| op.has(Trait::Convolves)) {
                let is_last = matches!(model[node].op().attributes.int("channels_last"), Ok(Some(1)));
                return Some((node, axes[if is_last { 3 } else { 1 }]));
            }
            found.extend(model[node].output(0).zip(axes_after(model, node, axes)));
        }
    }
    None
}

/// For each axis of a node's result, the input's axis that it is.
fn axes_after(model: &Model, node: NodeId, axes: [usize; 4]) -> Option<[usize; 4]> {
    let op = model[node].op();
    if op.is("Transpose") {
        let perm = op.attributes.ints("perm").ok()?.unwrap_or(&[3, 2, 1, 0]);
        let moved = perm.iter().map(|&axis| axes.get(usize::try_from(axis).ok()?).copied());
        return moved.collect::<Option<Vec<_>>>()?.try_into().ok();
    }
    let keeps_axes = ["Add", "BatchNormalization", "Cast", "Clip", "Div", "Identity", "Mul", "Pad", "Resize", "Sub"];
    keeps_axes.iter().any(|name| op.is(name)).then_some(axes)
}
