//! Passes that fuse the blocks of a transformer into ONNX Runtime's operators or, from opset 23 on, into ONNX's.
//!
//! Attention is fused in steps. [`multi_head`] replaces the core, from the split into heads to their joining.
//! [`projections`] then takes in what feeds it, as far as that is made of plain weights.
//!
//! The private modules do the matching. [`pattern`] reads the core, from one [`product`] through its [`weights`] and
//! [`scores`] to the other. [`operand`] follows each operand further back, by its [`strides`], and [`cache`] finds the
//! past ones. [`bias_mask`] and [`key_mask`] write the masks. Three modules prove things: [`sizes`] that two sizes are
//! equal, [`uniform`] that a mask hides nothing, and [`hidden`] that adding a mask hides all that a Where hid.

pub mod bias_gelu;
mod bias_mask;
mod cache;
pub mod embeddings;
mod hidden;
pub mod integer_matmul;
mod key_mask;
pub mod multi_head;
mod operand;
mod pattern;
mod product;
pub mod projections;
pub mod residual_sum;
pub mod rotary;
mod rotation;
mod scores;
mod sizes;
pub mod skip_norm;
pub mod standard;
pub mod standard_rotary;
mod strides;
mod uniform;
mod weights;

use crate::rewrite::{Match, Node, OrMiss, Value, matching};

/// Reads `sum` as `x + bias`, with one bias for each element of the last axis. Gives the Add, `x` and the bias.
fn biased(sum: Value) -> Match<(Node, Value, Value)> {
    let add = sum.made_by("Add")?;
    add.either(|x, bias| {
        let (shape, own) = x.fact().shape.as_deref().zip(bias.fact().shape.as_deref()).or_miss()?;
        matching!(own.len() == 1 && shape.ends_with(own));
        Ok((add, x, bias))
    })
}
