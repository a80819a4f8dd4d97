//! Transposes that meet each other, directly or across other operators.

use super::movement::{cut, long_axis, neighbour, partition};
use super::prelude::*;
use super::shapes::reshaped;

pub const MOTIFS: &[Motif] = &[region, region, region, among_reshapes, among_reshapes, split_into_heads];

pub fn inverse(perm: &[usize]) -> Vec<usize> {
    (0..perm.len()).filter_map(|axis| perm.iter().position(|&other| other == axis)).collect()
}

/// The permutation that swaps the last two axes.
pub fn swap_last(rank: usize) -> Vec<usize> {
    (0..rank - 2).chain([rank - 1, rank - 2]).collect()
}

/// A value of this shape that comes out of a Transpose.
pub fn transposed_to(g: &Graph, dtype: DType, shape: &[Size], perm: &[usize]) -> Value {
    let before: Vec<Size> = inverse(perm).iter().map(|&axis| shape[axis]).collect();
    g.transpose(g.shaped(dtype, &before), perm)
}

/// One operator that a Transpose might be pushed through.
fn step(g: &Graph, x: Value, perm: &[usize]) -> Option<Value> {
    let axis = g.axis_of(x)?;
    let other = |shape: &[Size]| match shape.len() == perm.len() && g.percent(70) {
        true => transposed_to(g, x.dtype, shape, &g.mostly(perm.to_vec(), &[g.shuffled(0..perm.len())])),
        false => g.weights(x.dtype, shape),
    };
    Some(match g.range(0..=14) {
        0..=1 => g.activation(x),
        2..=4 => g.commuted(g.pick(&["Add", "Mul", "Sub", "Max"]), x, other(&g.partner_shape(&x.shape))),
        5 => g.concat(
            &g.shuffled([x, if g.miss() { neighbour(g, x, axis) } else { other(&x.shape.with(axis, g.size())) }]),
            axis,
        ),
        6 => long_axis(g, x).map(|(axis, length)| g.split(x, axis, &partition(g, length))[0])?,
        7 => g.slice(x, &g.some_axes(x.rank()).into_iter().map(|axis| cut(g, x, axis)).collect::<Vec<_>>()),
        8 => super::indexing::padded(g, x),
        9 => super::indexing::tiled(g, x),
        10 => g.softmax(g.pick(&["Softmax", "LogSoftmax"]), x, axis),
        11 => super::operators::reduced(g, x),
        12 => super::operators::arg_extreme(g, x)?,
        13 => super::quantized::round_trip(g, x)?,
        _ => {
            let shape = g.partner_shape(&x.shape);
            match g.coin() {
                true => g.elementwise("Where", &[g.shaped(Bool, &shape), x, other(&x.shape)]),
                false => g.op("PRelu", &[x, other(&g.pick(&[sizes![x.last()], sizes![1], x.shape.to_vec()]))]).alike(),
            }
        }
    })
}

fn region(g: &Graph) -> Option<Value> {
    let x = g.data_for("Add", 2..=4);
    let perm = g.shuffled(0..x.rank());
    let mut y = g.transpose(x, &perm);
    for _ in 0..g.pick(&[0, 1, 1, 1, 2, 3]) {
        y = g.attempt(|| step(g, y, &perm)).unwrap_or(y);
    }
    let undoes = y.rank() == perm.len() && g.percent(80);
    Some(if g.percent(85) { g.transpose(y, &if undoes { inverse(&perm) } else { g.shuffled(0..y.rank()) }) } else { y })
}

fn among_reshapes(g: &Graph) -> Option<Value> {
    let (x, first) = (g.data_for("Transpose", 2..=4), g.range(0..=1));
    let step = |y: Value, turn: usize| {
        if turn.is_multiple_of(2) { g.transpose(y, &g.shuffled(0..y.rank())) } else { reshaped(g, y) }
    };
    Some((first..first + g.range(2..=4)).fold(x, step))
}

/// The parts of a Split, each reshaped or transposed in nearly the same way.
fn split_into_heads(g: &Graph) -> Option<Value> {
    let x = g.data_for("Split", 1..=3);
    let (heads, size) = (g.numbers(g.range(2..=3), 1..=2), g.range(1..=3));
    let lengths: Vec<i64> = heads.iter().map(|heads| heads * size).collect();
    let axis = g.mostly(x.rank() - 1, &[0]);
    let packed = g.shaped(x.dtype, &x.shape.with(axis, lengths.iter().sum::<i64>()));
    let (reshapes, heads_first) = (g.percent(75), g.percent(85));
    let perm = g.shuffled(0..x.rank() + usize::from(reshapes));
    let turns = !reshapes || g.coin();
    let finish = |(mut part, heads): (Value, i64)| {
        if reshapes {
            let pair = if heads_first { sizes![heads, size] } else { sizes![size, heads] };
            part = g.reshape(part, &[&x.shape[..axis], &pair, &x.shape[axis + 1..]].concat());
        }
        if turns && perm.len() >= 2 && g.percent(15) {
            let turned = g.transpose(part, &swap_last(perm.len()).iter().map(|&axis| perm[axis]).collect::<Vec<_>>());
            return g.matmul(turned, g.weights(x.dtype, &sizes![turned.last(), 2]));
        }
        if turns { g.transpose(part, &perm) } else { part }
    };
    g.any(g.shuffled(g.split(packed, axis, &lengths).into_iter().zip(heads)).into_iter().map(finish))
}
