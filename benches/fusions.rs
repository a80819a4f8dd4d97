//! What each fusion buys on one thread: a pattern run node by node, fused, and by ONNX Runtime at its best.

mod patterns;

/// A name and a graph. Every input but `x` becomes a weight.
const PATTERNS: [(&str, &str); 6] = [
    (
        "layer-norm",
        "(float[4,128,768] x, float[768] gain, float[768] shift) => (float[4,128,768] y) <float epsilon = {1e-5}> {
            mean = ReduceMean <axes = [-1]> (x)  d = Sub(x, mean)  square = Mul(d, d)
            variance = ReduceMean <axes = [-1]> (square)  padded = Add(variance, epsilon)  deviation = Sqrt(padded)
            n = Div(d, deviation)  scaled = Mul(n, gain)  y = Add(scaled, shift) }",
    ),
    (
        "softmax",
        "(float[12,128,128] x) => (float[12,128,128] y) <int64[1] last = {-1}> {
            top = ReduceMax <axes = [-1]> (x)  d = Sub(x, top)  e = Exp(d)  sum = ReduceSum(e, last)  y = Div(e, sum) }",
    ),
    (
        "bias-gelu",
        "(float[4,128,3072] x, float[3072] b) => (float[4,128,3072] y)
        <float root = {1.4142135}, float one = {1}, float half = {0.5}> {
            u = Add(x, b)  d = Div(u, root)  e = Erf(d)  p = Add(e, one)  m = Mul(u, p)  y = Mul(m, half) }",
    ),
    ("silu", "(float[8,192,32,32] x) => (float[8,192,32,32] y) { s = Sigmoid(x)  y = Mul(x, s) }"),
    (
        "matmul-bias-residual",
        "(float[4,128,256] x, float[256,256] w, float[256] b) => (float[4,128,256] y) {
            p = MatMul(x, w)  u = Add(p, b)  y = Add(u, x) }",
    ),
    (
        "attention",
        "(float[2,512,384] x, float[2,512,384] keys, float[2,512,384] values) => (float[2,512,384] y)
        <int64[4] heads = {0, 0, 6, 64}, int64[3] joined = {0, 0, 384}, float root = {8}> {
            k0 = Add(x, keys)  v0 = Add(x, values)
            q1 = Reshape(x, heads)  q = Transpose <perm = [0,2,1,3]> (q1)
            k1 = Reshape(k0, heads)  k = Transpose <perm = [0,2,3,1]> (k1)
            v1 = Reshape(v0, heads)  v = Transpose <perm = [0,2,1,3]> (v1)
            s0 = MatMul(q, k)  s = Div(s0, root)  p = Softmax(s)
            c0 = MatMul(p, v)  c = Transpose <perm = [0,2,1,3]> (c0)  y = Reshape(c, joined) }",
    ),
];

fn main() -> graphwright::Result<()> {
    patterns::compare(&PATTERNS, 1e-5)
}
