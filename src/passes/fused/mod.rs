//! Passes that fuse matrix products and convolutions into ONNX Runtime's operators.

pub mod gemm_activation;
