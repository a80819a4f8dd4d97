//! ```text
//! y = Conv(x, w)   =>   y = Conv(Pad(x), Pad(w))
//! ```
//!
//! A runtime blocks channels by its vector width, and may fall back to a slower kernel for a count that does not
//! divide. Channels of zeros, met by weights of zero, add nothing to any sum.

use super::check_opset;
use super::convolution::Convolution;
use crate::rewrite::{Answer, Form, Node, Pass, Rule, require};
use crate::tensor::Tensor;

pub const PASS: Pass = Pass::rounding(
    "pad-channels",
    "Pads a convolution's input channels with zeros to a whole number of blocks",
    &[Rule::on(&["Conv"], rewrite)],
)
.offering_alternatives();

/// The floats in a vector of AVX-512 and of AVX2.
const BLOCKS: [usize; 2] = [16, 8];

fn rewrite(node: Node) -> Answer {
    let conv = Convolution::of(node)?;
    let channels = conv.channels();
    require!(!channels.is_multiple_of(BLOCKS[1]), "its {channels} channels fill whole blocks already");
    check_opset(node)?;
    // Runtimes have kernels of their own for the few channels of a picture.
    let form = |block: usize| Form { form: block, is_promising: channels > block && conv.rank() == 4 };
    let padded = channels.next_multiple_of(node.choose(&PASS, BLOCKS.map(form))?);

    let (mut shape, values) = (conv.weights.shape().to_vec(), conv.weights.values::<f32>()?);
    let filter = values.len() / conv.features();
    let zeros = vec![0.0; filter / channels * (padded - channels)];
    let weights: Vec<f32> = values.chunks(filter).flat_map(|filter| filter.iter().chain(&zeros).copied()).collect();
    shape[1] = padded;
    let mut pads = vec![0; 2 * conv.rank()];
    pads[conv.rank() + 1] = (padded - channels) as i64;

    let mut patch = node.patch();
    patch.exempt_from_budget();
    let (pads, weights) = (patch.ints(pads), patch.constant(Tensor::new(&shape, weights)?));
    let input = patch.node("Pad", [conv.input.id, pads]);
    let result = patch.copy_first(node, &[(0, input), (1, weights)])?;
    patch.finish(result)
}
