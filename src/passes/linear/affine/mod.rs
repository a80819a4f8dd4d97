//! Folding `y = scale * x + shift`, with one pair of numbers per channel, backward into the weights behind `x`.
//!
//! [`Affine`] holds the numbers. `search` follows `x` back to `weights` without touching them, and the
//! [`Plan`](plan::Plan) that it finds computes the new weights and writes the nodes.
//!
//! The search ends at the weights of a Conv, ConvTranspose, Gemm, MatMul, normalization or embedding. On the
//! way it crosses reshapes, Transposes, one part of a Split, and sums. A plain number also crosses a MatMul of
//! two computed tensors. New weights are computed in `f64`, and refused if they overflow, or underflow in float16.

mod channels;
mod plan;
mod search;
mod weights;

pub(super) use channels::{Affine, MAX_CHANNELS};
pub(super) use plan::Rescaling;
pub(super) use search::{leads_to_weights, search};

use crate::rewrite::{Answer, Match, Miss, Node, Value};

/// Proposes to remove `root`, which applies `affine` to `x`.
pub(super) fn fold<'a>(root: Node<'a>, x: Value<'a>, affine: Match<Affine>) -> Answer {
    // Why the numbers cannot be folded is only worth telling if there are weights to fold them into.
    let affine = affine.map_err(|miss| if leads_to_weights(x, root) { miss } else { Miss::NoMatch })?;
    let plan = search(x, root, &affine)?;
    let mut patch = root.patch();
    let folded = plan.write(&mut patch)?;
    patch.finish(folded)
}
