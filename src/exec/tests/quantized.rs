//! Quantized graphs in both forms. Their scales are powers of two, so the float reference is exact too.

use super::*;

const SCALES: &str = "<float s = {0.03125}, uint8 z = {100}, int8 iz = {-3}, float t = {4}, float[5] each = {0.5, 0.25, 0.125, 0.5, 0.0625},
    int8[5] zeros = {0, 1, -2, 0, 127}, float[5] bias = {1, -2, 0.5, 0, 8}>";

#[test]
fn a_convolution_between_quantizers_is_one_step() {
    for (channels, attributes, kernel) in
        [(3, "pads = [1,0,1,2]", "int8 conv"), (1, "group = 5, strides = [2,1]", "int8 depthwise conv")]
    {
        let inputs = if channels == 1 { 5 } else { channels };
        let kernels = check(&format!(
            "g (uint8[2,{inputs},6,7] x, int8[5,{channels},3,3] w) => (int8[] y) {SCALES} {{
                f = DequantizeLinear(x, s, z)  k = DequantizeLinear <axis = 0> (w, each, zeros)
                c = Conv <{attributes}> (f, k, bias)  r = Relu(c)  y = QuantizeLinear(r, t, iz) }}"
        ));
        assert_eq!(kernels, ["copy", kernel, "copy"]);
    }
}

#[test]
fn products_reach_the_integer_kernel_in_every_form() {
    let forms = [
        "f = DequantizeLinear(x, s, z)  k = DequantizeLinear <axis = 1> (w, each, zeros)  p = MatMul(f, k)  a = Add(p, bias)  y = QuantizeLinear(a, t, z)",
        "f = DequantizeLinear(x, s, z)  k = DequantizeLinear(w, s)  y = Gemm <alpha = 0.5> (f, k, bias)",
        "y = QLinearMatMul(x, s, z, w, each, zeros, t, z)",
        "y = com.microsoft.QGemm(x, s, z, w, each, zeros, , t, z)",
        "p = MatMulInteger(x, w, z)  c = Cast <to = 1> (p)  m = Mul(c, each)  a = Add(m, bias)  y = Relu(a)",
    ];
    for form in forms {
        assert_eq!(
            check(&format!("g (uint8[9,40] x, int8[40,5] w) => (y) {SCALES} {{ {form} }}")),
            ["int8 gemm"],
            "{form}"
        );
    }
}

#[test]
fn a_stack_of_varying_levels_is_packed_on_the_way() {
    let kernels = check(&format!(
        "g (int8[2,3,7,9] a, uint8[2,1,5,9] b, float[2,3,7,1] rows) => (float[] y) {SCALES} {{
            f = DequantizeLinear(a, s, iz)  u = Transpose <perm = [0,1,3,2]> (b)  k = DequantizeLinear(u, s, z)  p = MatMul(f, k)  y = Mul(p, rows) }}"
    ));
    assert_eq!(kernels, ["int8 gemm"]);
}

#[test]
fn a_dynamically_quantized_convolution_takes_its_bias_and_scale() {
    let kernels = check(
        "g (float[1,2,5,5] x, uint8[3,2,2,2] w, uint8 wz, int32[3,1,1] wb, float ws) => (float[] y) {
            q, s, z = DynamicQuantizeLinear(x)  c = ConvInteger <pads = [1,1,1,1]> (q, w, z, wz)
            a = Add(c, wb)  f = Cast <to = 1> (a)  both = Mul(s, ws)  m = Mul(f, both)  y = Tanh(m) }",
    );
    assert_eq!(kernels, ["quantize", "copy", "arithmetic", "int8 conv", "copy"]);
}

#[test]
fn work_on_levels_between_layers_stays_in_bytes() {
    let graph =
        |nodes: &str| check(&format!("g (uint8[2,5,8,8] x, uint8[5,1,1] v) => (uint8[] y) {SCALES} {{ {nodes} }}"));
    assert_eq!(
        graph(
            "f = DequantizeLinear(x, s, z)  h = LeakyRelu <alpha = 0.5> (f)  m = Mul(h, f)  y = QuantizeLinear(m, s, z)"
        ),
        ["lookup"]
    );
    assert_eq!(graph("y = com.microsoft.QLinearAdd(x, s, z, v, t, z, t, z)"), ["formula"]);
    let pool =
        "f = DequantizeLinear(x, s, z)  p = MaxPool <kernel_shape = [3,3], strides = [2,2], pads = [1,1,1,1]> (f)";
    assert_eq!(graph(&format!("{pool}  y = QuantizeLinear(p, s, z)")), ["copy", "int8 pool", "copy"]);
    assert!(graph(&format!("{pool}  y = QuantizeLinear(p, t, z)")).contains(&"pool"));
    assert_eq!(graph("f = DequantizeLinear(x, t, z)  p = Softmax(f)  y = QuantizeLinear(p, s, z)"), ["softmax"]);
}

#[test]
fn a_mean_reads_levels() {
    let kernels = check(&format!(
        "g (int8[2,9,20] x) => (float[] y) {SCALES} {{ f = DequantizeLinear(x, s, iz)  one = Constant <value_ints = [1]> ()  y = ReduceMean(f, one) }}"
    ));
    assert_eq!(kernels, ["reduce"]);
}

#[test]
fn weights_alone_are_dequantized_once() {
    let kernels = check(&format!(
        "g (float[3,8] x, int8[8,5] w) => (float[] y) {SCALES} {{ k = DequantizeLinear(w, each, zeros)  y = MatMul(x, k) }}"
    ));
    assert_eq!(kernels, ["packed gemm"]);
}

#[test]
fn block_weights_stay_packed() {
    for (bits, zeros, kernel) in [(2, 1, "4-bit"), (4, 2, "4-bit"), (8, 3, "8-bit")] {
        let kernels = check(&format!(
            "g (float[2,3,40] x, uint8[7,3,{}] w, float[7,3] ws, uint8[7,{zeros}] wz, float[7] wb) => (float[] y) {{
                p = com.microsoft.MatMulNBits <K = 40, N = 7, bits = {bits}, block_size = 16> (x, w, ws, wz, , wb)  y = Relu(p) }}",
            2 * bits
        ));
        assert_eq!(kernels, [format!("{kernel} block gemm")]);
    }
    let nibbles = |shape: &[usize], seed| {
        let bytes = random(DType::U8, &[shape.iter().product::<usize>() / 2], seed);
        Tensor::from_bytes(DType::I4, shape, bytes.bytes().clone()).unwrap()
    };
    let graph = "g (float[3,20] x, int8[20,6] w, float[3,6] ws, int8[3,6] wz) => (float[] y) {
        k = DequantizeLinear <axis = 0, block_size = 8> (w, ws, wz)  y = MatMul(x, k) }";
    assert_eq!(check(graph), ["8-bit block gemm"]);
    assert_eq!(check_with(graph, &[("w", nibbles(&[20, 6], 1)), ("wz", nibbles(&[3, 6], 2))]), ["4-bit block gemm"]);
}

#[test]
fn a_quantized_table_is_read_where_it_lies() {
    let graph = "g (uint8[3,24] w, int64[2,2] i, float[3,3] ws, uint8[3,2] wz) => (float[] y) {
        y = com.microsoft.GatherBlockQuantized <block_size = 16> (w, i, ws, wz) }";
    assert_eq!(check(graph), ["block gather"]);
}

#[test]
fn products_under_a_deep_nest_of_sums_are_planned_without_deep_recursion() {
    let count = 3000;
    let products = (0..=count).map(|n| format!("p{n} = MatMulInteger(x, w) "));
    let sums =
        (0..count).rev().map(|n| format!("s{n} = Add(p{n}, {}{}) ", if n + 1 == count { "p" } else { "s" }, n + 1));
    let kernels =
        check(&format!("g (uint8[1,4] x, uint8[4,4] w) => (s0) {{ {} }}", String::from_iter(products.chain(sums))));
    assert_eq!(kernels.iter().filter(|&&kernel| kernel == "int8 gemm").count(), count + 1);
}
