//! Passes that fuse the blocks of a transformer into ONNX Runtime's operators or, from opset 23 on, into ONNX's.
//!
//! Attention is fused in steps. [`multi_head`] replaces the core, from the split into heads to their joining.
//! [`projections`] then takes in what feeds it, as far as that is made of plain weights.

pub mod bias_gelu;
mod bias_mask;
pub mod embeddings;
pub mod integer_matmul;
mod key_mask;
mod layout;
pub mod multi_head;
mod operand;
pub mod projections;
pub mod residual_sum;
pub mod rotary;
mod scores;
pub mod skip_norm;
pub mod standard;
pub mod standard_rotary;

use bytes::BytesMut;

use crate::rewrite::{Match, Node, OrMiss, Value, matching};
use crate::tensor::Tensor;

/// Reads `sum` as `x + bias`, with one bias for each element of the last axis. Gives the Add, `x` and the bias.
fn biased(sum: Value) -> Match<(Node, Value, Value)> {
    let add = sum.made_by("Add")?;
    add.either(|x, bias| {
        let (shape, own) = x.fact().shape.as_deref().zip(bias.fact().shape.as_deref()).or_miss()?;
        matching!(own.len() == 1 && shape.ends_with(own));
        Ok((add, x, bias))
    })
}

/// Joins vectors, or matrices of one height, along their last axis.
fn side_by_side(parts: &[Tensor]) -> Match<Tensor> {
    let first = parts.first().or_miss()?;
    let (_, leading) = first.shape().split_last().or_miss()?;
    let fits = |part: &Tensor| part.shape().split_last().is_some_and(|(_, own)| own == leading);
    matching!(parts.iter().all(|part| part.dtype() == first.dtype() && !part.is_empty() && fits(part)));
    let rows: usize = leading.iter().product();
    let mut joined = BytesMut::with_capacity(parts.iter().map(Tensor::byte_len).sum());
    for row in 0..rows {
        for part in parts {
            let width = part.byte_len() / rows;
            joined.extend_from_slice(&part.bytes()[row * width..][..width]);
        }
    }
    let shape = [leading, &[parts.iter().map(|part| part.len() / rows).sum()]].concat();
    Ok(Tensor::from_bytes(first.dtype(), &shape, joined.freeze())?)
}
