//! Passes that fuse matrix products and convolutions into ONNX Runtime's operators.

pub mod conv_activation;
pub mod conv_add;
pub mod fused_matmul;
pub mod gemm_activation;

use crate::rewrite::{Match, Node, require};

/// Declines for a node that ONNX Runtime would run on integers, which it does for the plain operator only.
fn check_not_quantized(node: Node) -> Match<()> {
    let is_quantized = node.input(1)?.made_by("DequantizeLinear").is_ok();
    require!(!is_quantized, "{node} has quantized weights, and fusing would hide it from the integer kernels");
    Ok(())
}
