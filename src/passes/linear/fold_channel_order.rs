//! ```text
//! y = Conv(Gather<axis = 1>(x, [2, 1, 0]), w)   =>   y = Conv(x, w[:, [2, 1, 0]])
//! ```
//!
//! A convolution sums over its input channels, so their order can change in the weights instead, as for an image in
//! BGR. Only the order of the sum differs. Constant scales and shifts, and then a Transpose, may stand between the two.
//!
//! The indices must name every channel once. The Conv must have one group, since a channel could otherwise move to another.

use super::conv_input::ConvInput;
use super::own_weights;
use super::step::Step;
use crate::ops::{Conv, Gather, Trait};
use crate::rewrite::{Answer, Match, Miss, Node, OrMiss, Pass, Rule, matching, require};
use crate::tensor::Tensor;

pub const PASS: Pass = Pass::rounding(
    "fold-channel-order",
    "Folds a permutation of the channels before a Conv into its weights",
    &[Rule::on(&["Conv"], fold)],
);

/// How many scales and shifts may lie between the Gather and the Conv.
const MAX_STEPS: usize = 4;

fn fold(conv: Node) -> Answer {
    let input = ConvInput::of(conv)?;
    let (gather, steps) = gather_before(&input)?;
    let [x, indices] = gather.operands()?;
    matching!(indices.is_stored() && indices.rank()? == 1);
    require!(Conv::of(&conv.call()?)?.group == 1, "{conv} has groups, which the channels could leave");
    require!(!x.producer().is_some_and(|source| source.has(Trait::Dequantizes)), "{x} is quantized");
    let weights = own_weights(conv.input(1)?, conv)?;
    let &[_, channels, _, ..] = weights.shape() else { return Err(Miss::NoMatch) };
    matching!(!weights.is_empty() && weights.dtype().is_float());

    // For each channel of `x`, the position at which the Conv has read it.
    let mut positions = vec![None; channels];
    let indices = indices.constant()?.to_i64s()?;
    for (position, index) in indices.iter().enumerate() {
        let channel = usize::try_from(if *index < 0 { index + channels as i64 } else { *index }).ok();
        channel.and_then(|channel| positions.get_mut(channel)).into_iter().for_each(|slot| *slot = Some(position));
    }
    let is_permutation = indices.len() == channels && x.shape()?[input.axis].as_usize() == Some(channels);
    require!(is_permutation && !positions.contains(&None), "{gather} does not take every channel once");

    let positions: Vec<usize> = positions.into_iter().flatten().collect();
    let (mut patch, mut x) = (conv.patch(), x.id);
    for step in steps.iter().rev() {
        let axis = (input.axis + step.tensor.rank()).checked_sub(input.value.rank()?);
        let constant = match axis.filter(|&axis| step.tensor.shape()[axis] > 1) {
            Some(axis) => patch.constant(reordered(step.tensor, axis, &positions)?),
            None => step.constant.id,
        };
        let slot = usize::from(step.node.input(0)? != step.x);
        x = patch.absorb([step.node]).copy_first(step.node, &[(slot, x), (1 - slot, constant)])?;
    }
    let weights = patch.constant(reordered(weights, 1, &positions)?);
    let x = input.replaced_by(x, &mut patch)?;
    let result = patch.absorb([gather]).copy_first(conv, &[(0, x), (1, weights)])?;
    patch.finish(result)
}

/// The Gather before a Conv, and the scales and shifts after it, the last one first.
fn gather_before<'a>(input: &ConvInput<'a>) -> Match<(Node<'a>, Vec<Step<'a>>)> {
    let source = |node: &Node<'a>| node.inputs().find(|x| !x.is_stored())?.producer().filter(|_| Step::is_like(*node));
    let mut nodes: Vec<Node> = std::iter::successors(input.value.producer(), source).take(MAX_STEPS + 1).collect();
    let gather = nodes.pop().filter(|last| last.is("Gather")).or_miss()?;
    matching!(Gather::of(&gather.call()?)?.axis == input.axis);
    Ok((gather, nodes.into_iter().map(Step::of).collect::<Match<_>>()?))
}

/// The slices at these positions of an axis that has as many.
fn reordered(tensor: &Tensor, axis: usize, positions: &[usize]) -> Match<Tensor> {
    matching!(!tensor.is_empty() && tensor.shape()[axis] == positions.len());
    let slice = tensor.byte_len() / tensor.shape()[..=axis].iter().product::<usize>();
    let mut bytes = Vec::with_capacity(tensor.byte_len());
    for block in tensor.bytes().chunks(slice * positions.len()) {
        positions.iter().for_each(|position| bytes.extend_from_slice(&block[position * slice..][..slice]));
    }
    Ok(Tensor::from_bytes(tensor.dtype(), tensor.shape(), bytes.into())?)
}
