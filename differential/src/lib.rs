//! Random graphs, checked against ONNX Runtime.
