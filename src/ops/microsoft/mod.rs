//! ONNX Runtime's own operators. Nearly all can be spelled out in standard ones.

pub(super) mod activation;
pub(super) mod attention;
pub(super) mod block_gather;
pub(super) mod epilogue;
pub(super) mod experimental;
pub(super) mod fused_conv;
pub(super) mod fused_gemm;
pub(super) mod fused_matmul;
pub(super) mod group_query;
pub(super) mod normalization;
pub(super) mod packed_matmul;
pub(super) mod qlinear;
pub(super) mod quantized;
pub(super) mod rotary;
