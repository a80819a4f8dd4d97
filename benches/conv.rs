//! Each kind of convolution with what usually follows it: node by node, fused, and by ONNX Runtime at its best.
//!
//! Inputs and outputs are channels-first, so every contender also pays for a change of layout at each end, which a
//! whole network pays only once.

mod patterns;

/// A name and a graph. Every input but `x` becomes a weight.
const PATTERNS: [(&str, &str); 11] = [
    (
        "board-9x9",
        "(float[8,192,9,9] x, float[192,192,3,3] w, float[192] b) => (float[8,192,9,9] y) {
            c = Conv <pads = [1,1,1,1]> (x, w, b)  r = Add(c, x)  s = Sigmoid(r)  y = Mul(r, s) }",
    ),
    (
        "residual-56x56",
        "(float[1,64,56,56] x, float[64,64,3,3] w, float[64] b) => (float[1,64,56,56] y) {
            c = Conv <pads = [1,1,1,1]> (x, w, b)  r = Add(c, x)  y = Relu(r) }",
    ),
    (
        "residual-7x7",
        "(float[2,512,7,7] x, float[512,512,3,3] w, float[512] b) => (float[2,512,7,7] y) {
            c = Conv <pads = [1,1,1,1]> (x, w, b)  r = Add(c, x)  y = Relu(r) }",
    ),
    (
        "strided",
        "(float[1,128,28,28] x, float[256,128,3,3] w, float[256] b) => (float[1,256,14,14] y) {
            c = Conv <pads = [1,1,1,1], strides = [2,2]> (x, w, b)  y = Relu(c) }",
    ),
    (
        "stem-and-pool",
        "(float[1,3,224,224] x, float[64,3,7,7] w, float[64] b) => (float[1,64,56,56] y) {
            c = Conv <pads = [3,3,3,3], strides = [2,2]> (x, w, b)  r = Relu(c)
            y = MaxPool <kernel_shape = [3,3], pads = [1,1,1,1], strides = [2,2]> (r) }",
    ),
    (
        "patches",
        "(float[1,3,224,224] x, float[384,3,14,14] w, float[384] b) => (float[1,256,384] y) <int64[3] flat = {0, 0, -1}> {
            c = Conv <strides = [14,14]> (x, w, b)  r = Reshape(c, flat)  y = Transpose <perm = [0,2,1]> (r) }",
    ),
    (
        "pointwise",
        "(float[2,112,14,14] x, float[672,112,1,1] w, float[672] b) => (float[2,672,14,14] y) {
            c = Conv(x, w, b)  y = HardSwish(c) }",
    ),
    (
        "depthwise",
        "(float[2,240,28,28] x, float[240,1,5,5] w, float[240] b) => (float[2,240,28,28] y) {
            c = Conv <group = 240, pads = [2,2,2,2]> (x, w, b)  y = HardSwish(c) }",
    ),
    (
        "inverted-residual",
        "(float[2,24,56,56] x, float[144,24,1,1] up, float[144,1,3,3] w, float[24,144,1,1] down) => (float[2,24,56,56] y) {
            u = Conv(x, up)  wide = Relu(u)  c = Conv <group = 144, pads = [1,1,1,1]> (wide, w)  r = Relu(c)
            d = Conv(r, down)  y = Add(d, x) }",
    ),
    (
        "dilated-signal",
        "(float[1,64,4096] x, float[64,64,7] w, float[64] b) => (float[1,64,4096] y) {
            c = Conv <dilations = [3], pads = [9,9]> (x, w, b)  r = Add(c, x)  y = LeakyRelu(r) }",
    ),
    (
        "transposed",
        "(float[1,128,28,28] x, float[128,64,4,4] w, float[64] b) => (float[1,64,56,56] y) {
            c = ConvTranspose <pads = [1,1,1,1], strides = [2,2]> (x, w, b)  y = Relu(c) }",
    ),
];

fn main() -> graphwright::Result<()> {
    patterns::compare(&PATTERNS, 1e-5)
}
