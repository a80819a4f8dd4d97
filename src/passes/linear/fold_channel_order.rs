//! ```text
//! y = Conv(Gather<axis = 1>(x, [2, 1, 0]), w)   =>   y = Conv(x, w[:, [2, 1, 0]])
//! ```
//!
//! A convolution sums over its input channels, so their order can change in the weights instead, as for an image in
//! BGR. Only the order of the sum differs. A Transpose may stand between the two.
//!
//! The indices must name every channel once. The Conv must have one group, since a channel could otherwise move to another.

use super::conv_input::ConvInput;
use super::own_weights;
use crate::ops::{Conv, Gather, Trait};
use crate::rewrite::{Answer, Miss, Node, OrMiss, Pass, Rule, matching, require};
use crate::tensor::Tensor;

pub const PASS: Pass = Pass::rounding(
    "fold-channel-order",
    "Folds a permutation of the channels before a Conv into its weights",
    &[Rule::on(&["Conv"], fold)],
);

fn fold(conv: Node) -> Answer {
    let input = ConvInput::of(conv)?;
    let gather = input.value.made_by("Gather")?;
    let [x, indices] = gather.operands()?;
    matching!(Gather::of(&gather.call()?)?.axis == input.axis && indices.is_stored() && indices.rank()? == 1);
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

    let filter_bytes = weights.byte_len() / weights.shape()[0];
    let mut bytes = Vec::with_capacity(weights.byte_len());
    for filter in weights.bytes().chunks(filter_bytes) {
        for &position in &positions {
            bytes.extend_from_slice(filter.chunks(filter_bytes / channels).nth(position.or_miss()?).or_miss()?);
        }
    }
    let mut patch = conv.patch();
    let reordered = patch.constant(Tensor::from_bytes(weights.dtype(), weights.shape(), bytes.into())?);
    let x = input.replaced_by(x.id, &mut patch)?;
    let result = patch.absorb([gather]).copy_first(conv, &[(0, x), (1, reordered)])?;
    patch.finish(result)
}
