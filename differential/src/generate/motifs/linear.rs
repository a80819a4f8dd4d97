//! Matrix products, and the scales, shifts and Transposes that fold into them.

use super::movement::{long_axis, partition};
use super::prelude::*;
use super::shapes::reshaped;
use super::transposes::{swap_last, transposed_to};
use crate::generate::spell::Window;

pub const MOTIFS: &[Motif] = &[
    biased_product,
    affine,
    affine,
    affine,
    turned_gemm,
    scaled_product,
    scaled_product,
    siblings,
    squared,
    large_layer,
];

pub fn factor(g: &Graph) -> f64 {
    g.pick(&[0.5, 0.25, 2.0, -1.5, 0.3, 0.125])
}

fn biased_product(g: &Graph) -> Option<Value> {
    let x = g.data_for("MatMul", g.pick(&[2..=2, 2..=2, 1..=3]));
    let product = match x.rank() == 2 && g.coin() {
        true => g.gemm_layer(x, g.range(1..=4), g.percent(25)),
        false => g.matmul(x, g.weights(x.dtype, &g.mostly(sizes![x.last(), g.size()], &[sizes![x.last()]]))),
    };
    let sum = (0..g.range(0..=2)).fold(product, |sum, _| g.add(sum, g.partner(sum)));
    Some(match g.range(0..=19) {
        // With this threshold it makes no jump.
        0 => g.op("ThresholdedRelu", &[sum]).with("alpha", 0.0).continuous().alike(),
        1..=9 => g.activation(sum),
        _ => sum,
    })
}

/// A node with weights that could take over a scale and a shift, and the axis of its channels.
fn weighted(g: &Graph) -> Option<(Value, usize)> {
    let last = |y: Value| Some((y, y.rank().checked_sub(1)?));
    let (image, width) = (|| g.image(g.float, g.spatial_rank()), g.pick(&[1, 2, 3, 4, 6]));
    match g.range(0..=11) {
        0..=1 => Some((g.conv(image()), 1)),
        2 => Some((g.conv_transpose(image()), 1)),
        3..=4 => last(g.gemm_layer(g.floats(2..=2), width, g.percent(20))),
        5..=6 => last(g.dense(g.floats(1..=4), width)),
        7 => Some((g.batch_norm(g.floats(2..=4)), 1)),
        8 => Some((super::operators::instance_norm(g)?, 1)),
        9 => {
            let x = g.floats(1..=3);
            last(g.layer_norm(x, g.mostly(x.rank() - 1, &[0])))
        }
        10 => {
            let ids = g.input_of(I64, &g.shape(1..=2), || g.range(0..=3).into());
            last(g.gather(g.weights(g.float, &sizes![4, width]), 0, ids))
        }
        _ => {
            let x = g.floats(2..=3);
            let weights = g.weights(x.dtype, &sizes![width, x.shape[x.rank() - 2]]);
            last(g.matmul(weights, x))
        }
    }
}

/// Arithmetic with constants that mostly vary along `axis` alone.
pub fn scaled_or_shifted(g: &Graph, y: Value, axis: usize) -> Value {
    let first = if g.percent(70) { axis } else { 0 };
    let size = |other: usize| if other == axis { y.shape[axis].fixed().unwrap_or(1).into() } else { Size::ONE };
    let shape = match g.range(0..=9) {
        0..=2 => Vec::new(),
        3 => g.fixed_partner_shape(&y.shape),
        _ => (first..y.rank()).map(size).collect(),
    };
    match g.range(0..=8) {
        0 => g.binary("Div", y, g.positive(y.dtype, &shape)),
        1..=2 if y.rank() >= 2 => g.batch_norm(y),
        3..=5 => g.commuted("Mul", y, g.weights(y.dtype, &shape)),
        _ => g.commuted(g.pick(&["Add", "Sub"]), y, g.weights(y.dtype, &shape)),
    }
}

/// Weights, then something on the way, then scales and shifts.
fn affine(g: &Graph) -> Option<Value> {
    let (mut y, mut axis) = weighted(g)?;
    for _ in 0..g.pick(&[0, 0, 1, 1, 2]) {
        y = match g.range(0..=4) {
            0 => reshaped(g, y),
            1 => g.transpose(y, &g.shuffled(0..y.rank())),
            2 => long_axis(g, y).map(|(axis, length)| g.pick(&g.split(y, axis, &partition(g, length))))?,
            3 => g.add(y, g.partner(y)),
            _ => {
                let shape = g.partner_shape(&y.shape);
                let (width, leading) = shape.split_last()?;
                g.add(y, g.dense(g.shaped(y.dtype, &[leading, &sizes![2]].concat()), width.fixed()?))
            }
        };
        axis = if axis < y.rank() && g.coin() { axis } else { g.axis_of(y)? };
    }
    Some((0..g.range(1..=3)).fold(y, |y, _| scaled_or_shifted(g, y, axis)))
}

fn turned_gemm(g: &Graph) -> Option<Value> {
    let (x, is_gemm) = (g.data_for("MatMul", 2..=2), g.coin());
    let [trans_a, trans_b] = [(); 2].map(|()| is_gemm && g.coin());
    let a = if g.coin() { g.transpose(x, &[1, 0]) } else { x };
    let depth = a.shape[usize::from(!trans_a)];
    let shape = if trans_b { [g.size(), depth] } else { [depth, g.size()] };
    let b = if g.coin() { transposed_to(g, x.dtype, &shape, &[1, 0]) } else { g.shaped(x.dtype, &shape) };
    let product = if is_gemm { g.gemm([a, b], [trans_a, trans_b]) } else { g.matmul(a, b) };
    Some(if g.coin() { g.transpose(product, &[1, 0]) } else { product })
}

/// A factor of this shape that may be projected, transposed and scaled.
fn operand(g: &Graph, shape: &[Size]) -> Value {
    let (rank, width) = (shape.len(), shape[shape.len() - 1].fixed());
    let x = match (g.range(0..=9), width) {
        (0..=2, _) if rank >= 2 => transposed_to(g, g.float, shape, &swap_last(rank)),
        (3..=4, _) if rank >= 3 => {
            let last = g.shuffled([0, rank - 1]);
            transposed_to(g, g.float, shape, &(1..rank - 1).chain(last).collect::<Vec<_>>())
        }
        (5, _) => transposed_to(g, g.float, shape, &g.shuffled(0..rank)),
        (6..=7, Some(width)) => g.dense(g.shaped(g.float, &[&shape[..rank - 1], &sizes![3]].concat()), width),
        _ => g.shaped(g.float, shape),
    };
    if g.percent(45) { g.times(x, factor(g)) } else { x }
}

fn scaled_product(g: &Graph) -> Option<Value> {
    let (batch, depth) = (g.shape(0..=2), g.size());
    let other_batch = if g.percent(70) { batch.clone() } else { g.partner_shape(&batch) };
    let a = operand(g, &g.mostly([batch, sizes![g.size(), depth]].concat(), &[sizes![depth]]));
    let b = operand(g, &g.mostly([other_batch, sizes![depth, g.size()]].concat(), &[sizes![depth]]));
    let product = g.matmul(a, b);
    Some(if g.coin() { g.times(product, factor(g)) } else { product })
}

fn siblings(g: &Graph) -> Option<Value> {
    let kind = g.range(0..=3);
    let x = match kind {
        0 => g.image(g.float, 1),
        1 => g.floats(2..=2),
        _ => g.floats(1..=3),
    };
    let window = Window::random(g, 1);
    let sibling = |width: i64| match kind {
        0 => g.conv_with(x, &window, width, 1),
        1 => {
            let inputs = [
                x,
                g.weights(x.dtype, &sizes![width, x.last()]),
                g.weights(x.dtype, &g.mostly(sizes![width], &[sizes![1]])),
            ];
            g.op("Gemm", &inputs)
                .with("transB", 1)
                .with("beta", g.mostly(0.5, &[1.0]))
                .gives(&sizes![x.shape[0], width])
        }
        _ => g.dense(x, width),
    };
    g.any(g.numbers(g.range(2..=4), 1..=4).into_iter().map(sibling))
}

/// A product of a value with itself, or with its own transpose.
fn squared(g: &Graph) -> Option<Value> {
    let (batch, size) = (g.shape(0..=1), g.extent());
    let x = operand(g, &[batch, vec![size; 2]].concat());
    let other = if g.coin() { x } else { g.transpose(x, &swap_last(x.rank())) };
    let product = if g.coin() { g.matmul(x, other) } else { g.matmul(other, x) };
    Some(if g.coin() { g.times(product, factor(g)) } else { g.add(product, g.pick(&[x, product])) })
}

/// Sizes that fill the tiles of the native engine's kernels, and leave a rest.
fn large_layer(g: &Graph) -> Option<Value> {
    let y = g.hidden(|| match g.coin() {
        true => g.dense(g.input(g.float, &sizes![g.extent() + g.range(0..=30), g.range(1..=70)]), g.range(1..=70)),
        false => g.conv(g.input(g.float, &sizes![1, g.pick(&[5, 16, 17, 32]), g.extent() + 5, g.range(6..=13)])),
    });
    Some(g.activation(y))
}
