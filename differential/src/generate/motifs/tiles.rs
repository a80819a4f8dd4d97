//! Quantized layers that are wide enough to fill several tiles of a kernel, and to leave a part of one.
//!
//! Scales are powers of two and levels are small, so every sum is exact and every engine rounds it to the same level.

use super::prelude::*;
use super::quantized::{Scheme, integers};
use crate::generate::spell::Window;

pub const MOTIFS: &[Motif] = &[product, conv, conv, block_product, block_product, block_gather, lstm];

fn width(g: &Graph) -> i64 {
    g.pick(&[1, 3, 4, 7, 16, 17, 33, 48, 65])
}

fn dequantized(g: &Graph, dtype: DType, shape: &[Size], axis: Option<usize>, is_live: bool) -> Value {
    let scheme = Scheme::new(g, dtype, shape, axis.filter(|_| g.opset >= 13 && g.coin()));
    scheme.dequantize(g, integers(g, dtype, shape, is_live))
}

/// What a kernel can do to its sums: a residual, an activation and a quantizer, each now and then.
fn finish(g: &Graph, mut y: Value) -> Value {
    if g.percent(30) {
        y = g.commuted("Add", y, dequantized(g, U8, &y.shape, None, true));
    }
    if g.percent(40) {
        y = g.unary("Relu", y);
    }
    let scheme = Scheme::new(g, g.pick(&[U8, I8]), &[], None);
    y = scheme.dequantize(g, scheme.quantize(g, Value { exact: true, ..y }));
    if y.rank() > 2 && g.percent(30) {
        y = scheme.dequantize(g, scheme.quantize(g, Value { exact: true, ..g.pool("MaxPool", y) }));
    }
    y
}

fn bias(g: &Graph, len: i64) -> Value {
    g.drawn(F32, &sizes![len], || f64::from(g.range(-8..=8)) / 4.0)
}

fn product(g: &Graph) -> Option<Value> {
    let (rows, depth, columns) = (g.extent() * g.range(1..=4), width(g), width(g));
    let y = g.hidden(|| {
        let a = dequantized(g, g.pick(&[U8, I8]), &sizes![rows, depth], None, true);
        let (dtype, is_live) = (g.pick(&[U8, I8]), g.percent(20));
        let y = match g.coin() {
            true => g.matmul(a, dequantized(g, dtype, &sizes![depth, columns], Some(1), is_live)),
            false => {
                let b = dequantized(g, dtype, &sizes![columns, depth], Some(0), is_live);
                g.op("Gemm", &[a, b, bias(g, columns)]).with("transB", 1).gives(&sizes![rows, columns])
            }
        };
        if g.percent(70) { finish(g, y) } else { y }
    });
    // Without a quantizer, the result is too large for other motifs.
    Some(g.times(y, 1.0 / 1024.0))
}

fn conv(g: &Graph) -> Option<Value> {
    let (rank, group) = (g.range(1..=2), g.pick(&[1, 1, 2, 5, 16, 19]));
    let [channels, features] = [(); 2].map(|()| if group > 2 { g.mostly(1, &[2]) } else { g.pick(&[1, 3, 8, 17]) });
    let window = Window::random(g, rank);
    let y = g.hidden(|| {
        let image = [sizes![g.range(1..=2), channels * group, g.extent() + 2], of_lengths(&g.numbers(rank - 1, 3..=9))];
        let x = dequantized(g, g.pick(&[U8, I8]), &image.concat(), None, true);
        let filters = of_lengths(&[&[features * group, channels], &window.kernel[..]].concat());
        let weights = dequantized(g, g.pick(&[U8, I8]), &filters, Some(0), false);
        let node = g.op("Conv", &[x, weights, g.optional(60, || bias(g, features * group))]);
        let node = window.describe(node, 1).unless("group", group, 1);
        finish(g, node.gives(&window.output(x, (features * group).into())))
    });
    Some(g.times(y, 1.0 / 32.0))
}

fn bytes(g: &Graph, shape: &[Size]) -> Value {
    g.drawn(U8, shape, || g.range(0..=255).into())
}

/// Scales that bring levels of so many bits to about 1.
fn block_scales(g: &Graph, shape: &[Size], bits: i64) -> Value {
    g.drawn(F32, shape, || g.pick(&[-1.0, 0.0, 0.25, 0.5, 1.0, 1.0]) / f64::from(1 << bits))
}

fn block_product(g: &Graph) -> Option<Value> {
    let (bits, block, columns) = (g.pick(&[2, 4, 4, 8]), g.pick(&[16, 32, 64]), width(g));
    let depth = if g.coin() { block * g.range(1..=3) } else { g.range(1..=100) };
    let blocks = (depth + block - 1) / block;
    let a = g.hidden(|| g.input(F32, &[g.shape(0..=1), sizes![g.extent() * g.range(1..=3), depth]].concat()));
    let zeros = g.optional(60, || match g.percent(70) || bits != 4 {
        true => bytes(g, &sizes![columns, (blocks * bits + 7) / 8]),
        false => g.drawn(F32, &sizes![columns, blocks], || g.range(0.0..=15.0)),
    });
    let inputs = [
        a,
        bytes(g, &sizes![columns, blocks, block * bits / 8]),
        block_scales(g, &sizes![columns, blocks], bits),
        zeros,
        Value::ABSENT,
        g.optional(40, || bias(g, columns)),
    ];
    let node = g.op("com.microsoft.MatMulNBits", &inputs).with("K", depth).with("N", columns);
    let y = node.with("bits", bits).with("block_size", block).gives(&a.shape.with(a.rank() - 1, columns));
    Some(if g.coin() { g.activation(y) } else { y })
}

fn block_gather(g: &Graph) -> Option<Value> {
    let (bits, block, rows) = (g.pick(&[4, 8]), g.pick(&[16, 32]), g.range(1..=5));
    let entries = 2 * g.range(1..=40);
    let blocks = (entries + block - 1) / block;
    let indices = g.indices(g.pick(&[I64, I32]), &g.shape(0..=2), rows.into());
    let inputs = [
        bytes(g, &sizes![rows, entries * bits / 8]),
        indices,
        block_scales(g, &sizes![rows, blocks], bits),
        g.optional(60, || bytes(g, &sizes![rows, (blocks * bits + 7) / 8])),
    ];
    let node = g.op("com.microsoft.GatherBlockQuantized", &inputs).with("bits", bits).with("block_size", block);
    Some(node.typed(F32, &[&indices.shape[..], &sizes![entries]].concat()))
}

/// One step only, since the next would quantize a state whose last bits differ between engines.
fn lstm(g: &Graph) -> Option<Value> {
    let (batch, depth, hidden, dtype) = (g.extent(), width(g), g.pick(&[1, 3, 16, 17]), g.pick(&[U8, I8]));
    let (direction, ways) = g.pick(&[("forward", 1), ("reverse", 1), ("bidirectional", 2)]);
    let (state, parameters) = (sizes![ways, batch, hidden], g.pick(&[sizes![ways], sizes![ways, 4 * hidden]]));
    let numbers = |shape: &[Size]| g.input_of(F32, shape, || g.range(-1.0..=1.0));
    let scales = || g.drawn(F32, &parameters, || g.range(0.002..=0.01));
    let zeros = || g.full(dtype, &parameters, if dtype == U8 { 30.0 } else { 0.0 });
    let inputs = [
        numbers(&sizes![1, batch, depth]),
        integers(g, dtype, &sizes![ways, depth, 4 * hidden], false),
        integers(g, dtype, &sizes![ways, hidden, 4 * hidden], false),
        g.optional(60, || g.drawn(F32, &sizes![ways, 8 * hidden], || g.range(-1.0..=1.0))),
        Value::ABSENT,
        g.optional(70, || numbers(&state)),
        g.optional(50, || numbers(&state)),
        Value::ABSENT,
        scales(),
        zeros(),
        scales(),
        zeros(),
    ];
    let node = g.op("com.microsoft.DynamicQuantizeLSTM", &inputs).with("hidden_size", hidden);
    Some(node.unless("direction", direction, "forward").gives(&[&sizes![1][..], &state].concat()))
}
