//! ONNX Runtime's own operators. Each can be spelled out in standard ones.

pub(super) mod activation;
pub(super) mod attention;
mod formula;
pub(super) mod normalization;
pub(super) mod quantized;
pub(super) mod rotary;
