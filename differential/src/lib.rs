//! Random graphs, checked against ONNX Runtime.

pub mod generate;
