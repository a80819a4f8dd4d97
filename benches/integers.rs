//! Quantized layers on one thread: node by node, fused, and by ONNX Runtime at its best.

mod patterns;

/// A name and a graph. Every input but `x` becomes a weight.
const PATTERNS: [(&str, &str); 7] = [
    (
        "int8-gemm",
        "(uint8[128,768] x, int8[768,3072] w) => (int32[128,3072] y) <uint8 zero = {128}> { y = MatMulInteger(x, w, zero) }",
    ),
    (
        "dynamic-gemm",
        "(float[128,384] x, int8[384,1536] w, float[1536] scales, float[1536] bias) => (float[128,1536] y) {
            y = com.microsoft.DynamicQuantizeMatMul(x, w, scales, , bias) }",
    ),
    (
        "int8-conv",
        "(uint8[2,64,56,56] x, int8[64,64,3,3] w) => (uint8[2,64,56,56] y) <float s = {0.015625}, uint8 z = {128}, int8 none = {0}> {
            y = QLinearConv <pads = [1,1,1,1]> (x, s, z, w, s, none, s, z) }",
    ),
    (
        "int8-depthwise",
        "(uint8[2,240,28,28] x, int8[240,1,5,5] w) => (uint8[2,240,28,28] y) <float s = {0.015625}, uint8 z = {128}, int8 none = {0}> {
            y = QLinearConv <group = 240, pads = [2,2,2,2]> (x, s, z, w, s, none, s, z) }",
    ),
    (
        "4-bit-row",
        "(float[1,2048] x, uint8[2048,64,16] w, float[2048,64] scales) => (float[1,2048] y) {
            y = com.microsoft.MatMulNBits <K = 2048, N = 2048, bits = 4, block_size = 32, accuracy_level = 4> (x, w, scales) }",
    ),
    (
        "4-bit-prompt",
        "(float[128,576] x, uint8[1536,18,16] w, float[1536,18] scales) => (float[128,1536] y) {
            y = com.microsoft.MatMulNBits <K = 576, N = 1536, bits = 4, block_size = 32, accuracy_level = 4> (x, w, scales) }",
    ),
    (
        "8-bit-row",
        "(float[1,2048] x, uint8[2048,64,32] w, float[2048,64] scales) => (float[1,2048] y) {
            y = com.microsoft.MatMulNBits <K = 2048, N = 2048, bits = 8, block_size = 32, accuracy_level = 4> (x, w, scales) }",
    ),
];

fn main() -> graphwright::Result<()> {
    // A value that lies on the border between two levels may go either way.
    patterns::compare(&PATTERNS, 1e-2)
}
