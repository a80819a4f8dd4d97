//! Quantization, and products of quantized matrices.

use super::prelude::*;
use crate::generate::spell::Window;

pub const MOTIFS: &[Motif] = &[
    pair,
    requantization,
    trained_layer,
    integer_product,
    integer_product,
    dequantized_product,
    dequantized_product,
    integer_conv,
    blocked_pair,
    quantized_layer,
];

/// How integers stand for real numbers.
#[derive(Clone, Copy)]
pub struct Scheme {
    dtype: DType,
    scale: Value,
    zero: Value,
    axis: Option<usize>,
}

impl Scheme {
    /// One scale and zero point, or one of each for every position along `axis`.
    pub fn new(g: &Graph, dtype: DType, shape: &[Size], axis: Option<usize>) -> Scheme {
        let shape = axis.map_or(Vec::new(), |axis| vec![shape[axis]]);
        g.require(count(&shape).least() > 0);
        // Dividing by a power of two is exact, so ties are ties in every engine.
        let scale = g.drawn(F32, &shape, || g.pick(&[0.5, 0.125, 0.03125, 0.015625]));
        let zero = g.optional(if dtype == U8 { 85 } else { 100 }, || {
            g.drawn(dtype, &shape, || g.pick(&[0.0, 0.0, 3.0, 100.0]))
        });
        Scheme { dtype, scale, zero, axis }
    }

    fn apply(self, g: &Graph, op: &str, x: Value, dtype: DType) -> Value {
        let node = g.op(op, &[x, self.scale, self.zero]).exact(true);
        let axis = self.axis.map(|axis| g.axis(axis, x.rank()));
        g.require(axis.is_none() || g.opset >= 13);
        node.since(13, "axis", axis.unwrap_or(1), 1).typed(dtype, &x.shape)
    }

    pub fn quantize(self, g: &Graph, x: Value) -> Value {
        g.hidden(|| self.apply(g, "QuantizeLinear", x, self.dtype))
    }

    pub fn dequantize(self, g: &Graph, x: Value) -> Value {
        self.apply(g, "DequantizeLinear", x, F32)
    }
}

fn scheme_for(g: &Graph, x: Value) -> Scheme {
    Scheme::new(g, g.pick(&[U8, I8]), &x.shape, g.axis_of(x).filter(|_| g.opset >= 13 && g.percent(35)))
}

pub fn round_trip(g: &Graph, x: Value) -> Option<Value> {
    let scheme = scheme_for(g, x);
    (x.dtype == F32).then(|| scheme.dequantize(g, scheme.quantize(g, x)))
}

fn pair(g: &Graph) -> Option<Value> {
    round_trip(g, g.exact_data(F32, 0..=4))
}

fn requantization(g: &Graph) -> Option<Value> {
    let x = g.exact_data(F32, 1..=3);
    let first = scheme_for(g, x);
    let second = if g.percent(70) { first } else { scheme_for(g, x) };
    Some([first, second].iter().fold(x, |x, scheme| scheme.dequantize(g, scheme.quantize(g, x))))
}

/// A layer as training with quantizers leaves it: a pair on the float weights, and one for each reader of the input.
fn trained_layer(g: &Graph) -> Option<Value> {
    let x = g.exact_data(F32, 2..=3);
    let (scheme, width) = (Scheme::new(g, I8, &[], None), x.last().fixed()?);
    let [first, second] = [(); 2].map(|()| scheme.dequantize(g, scheme.quantize(g, x)));
    let weights = round_trip(g, g.weights(F32, &sizes![width, width]))?;
    Some(g.commuted("Add", g.matmul(first, weights), second))
}

/// Integers that stay within 7 bits, since ONNX Runtime's kernels for AVX2 saturate on larger products.
pub fn integers(g: &Graph, dtype: DType, shape: &[Size], is_live: bool) -> Value {
    let element = || g.range(if dtype == U8 { 0..=60 } else { -30..=30 }).into();
    if is_live { g.input_of(dtype, shape, element) } else { g.drawn(dtype, shape, element) }
}

fn with_bias(g: &Graph, y: Value) -> Value {
    if g.coin() {
        y
    } else {
        g.commuted("Add", y, g.weights(F32, &g.mostly(sizes![y.last()], &[sizes![1], sizes![1, y.last()]])))
    }
}

fn integer_product(g: &Graph) -> Option<Value> {
    let (x, width) = (g.exact_data(F32, 1..=3), g.range(1..=4));
    g.require(x.is_filled());
    let scaled = g.hidden(|| {
        let (a, a_scale, a_zero) = if g.coin() {
            let outputs = g.op("DynamicQuantizeLinear", &[x]).outputs(&[(U8, &x.shape), (F32, &[]), (U8, &[])]);
            (outputs[0], outputs[1], outputs[2])
        } else {
            let dtype = g.pick(&[U8, I8]);
            (integers(g, dtype, &x.shape, true), g.scalar(F32, 0.05), g.optional(70, || integers(g, dtype, &[], false)))
        };
        let (dtype, columns) =
            (if a.dtype == I8 { I8 } else { g.pick(&[U8, I8]) }, || g.pick(&[sizes![], sizes![1], sizes![width]]));
        let b_zero = g.optional(70, || integers(g, dtype, &columns(), false));
        let inputs = [a, integers(g, dtype, &sizes![x.last(), width], false), a_zero, b_zero];
        let sums = g.op("MatMulInteger", &inputs).typed(I32, &x.shape.with(x.rank() - 1, width));
        let b_scale = g.drawn(F32, &g.mostly(columns(), &[g.partner_shape(&sums.shape)]), || g.range(0.01..=0.02));
        g.commuted("Mul", g.cast(sums, F32), if g.percent(80) { g.commuted("Mul", a_scale, b_scale) } else { b_scale })
    });
    Some(with_bias(g, g.offer(scaled)))
}

fn dequantized_product(g: &Graph) -> Option<Value> {
    let (depth, width) = (g.range(1..=4), g.range(1..=4));
    let operand = |dtype: DType, shape: &[Size], share: u32, is_live: bool| {
        let axis = g.any(0..shape.len()).filter(|_| g.opset >= 13 && g.percent(share));
        Scheme::new(g, dtype, shape, axis).dequantize(g, integers(g, dtype, shape, is_live))
    };
    let a = g.hidden(|| operand(g.mostly(U8, &[I8]), &[g.shape(1..=2), sizes![depth]].concat(), 7, true));
    let b = g.hidden(|| operand(g.pick(&[U8, I8]), &sizes![depth, width], 40, false));
    let product = g.hidden(|| g.matmul(a, b));
    if g.coin() {
        return Some(with_bias(g, g.offer(product)));
    }
    // Sums of small multiples of powers of two are exact.
    let scheme = Scheme::new(g, g.mostly(U8, &[I8]), &[], None);
    Some(scheme.dequantize(g, scheme.quantize(g, Value { exact: true, ..product })))
}

fn integer_conv(g: &Graph) -> Option<Value> {
    let (window, channels, outputs) = (Window::random(g, 2), g.range(1..=3), g.range(1..=3));
    let x = integers(g, U8, &sizes![g.extent(), channels, g.extent() + 2, 4], g.percent(80));
    let weights = integers(g, U8, &of_lengths(&[&[outputs, channels], &window.kernel[..]].concat()), false);
    let zero = || g.optional(70, || integers(g, U8, &[], false));
    let node = window.describe(g.op("ConvInteger", &[x, weights, zero(), zero()]), 1);
    let sums = g.hidden(|| g.cast(node.typed(I32, &window.output(x, outputs.into())), F32));
    Some(g.binary("Mul", sums, g.scalar(F32, 0.001)))
}

/// A scale for each block of two along an axis.
fn blocked_pair(g: &Graph) -> Option<Value> {
    let x = g.exact_data(F32, 2..=3);
    let axis = g.axis_of(x).filter(|_| x.is_filled() && g.opset >= 21)?;
    let (shape, dtype) = (x.shape.with(axis, x.shape[axis].map(|length| (length + 1) / 2)), g.pick(&[U8, I8]));
    let [scale, zero] =
        [g.drawn(F32, &shape, || g.pick(&[0.5, 0.125])), g.drawn(dtype, &shape, || g.pick(&[0.0, 9.0]))];
    g.require(count(&shape).least() > 1);
    let apply = |op, x: Value, dtype| {
        g.op(op, &[x, scale, zero])
            .unless("axis", g.axis(axis, x.rank()), 1)
            .with("block_size", 2)
            .typed(dtype, &x.shape)
    };
    Some(apply("DequantizeLinear", apply("QuantizeLinear", x, dtype), F32))
}

fn quantized_layer(g: &Graph) -> Option<Value> {
    let (window, channels, outputs) = (Window::random(g, 2), g.range(1..=3), g.range(1..=3));
    let quantized =
        |shape: &[Size], is_live| [integers(g, U8, shape, is_live), g.scalar(F32, 0.125), integers(g, U8, &[], false)];
    let x = quantized(&sizes![g.extent(), channels, g.extent() + 2, 4], g.percent(80));
    // With this scale no sum lies halfway between two results.
    let result = Scheme { dtype: U8, scale: g.scalar(F32, 31.0 / 64.0), zero: g.scalar(U8, 128.0), axis: None };
    let inputs = |weights: &[Size]| [&x[..], &quantized(weights, false), &[result.scale, result.zero]].concat();
    let y = g.hidden(|| match g.coin() {
        true => g.op("QLinearMatMul", &inputs(&sizes![4, outputs])).gives(&x[0].shape.with(3, outputs)),
        false => {
            let weights = of_lengths(&[&[outputs, channels], &window.kernel[..]].concat());
            window.describe(g.op("QLinearConv", &inputs(&weights)), 1).gives(&window.output(x[0], outputs.into()))
        }
    });
    Some(result.dequantize(g, y))
}
