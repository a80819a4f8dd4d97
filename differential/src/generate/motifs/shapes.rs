//! Runs of reshapes, and arithmetic on sizes.

use super::prelude::*;
use crate::generate::spell::Cut;

pub const MOTIFS: &[Motif] =
    &[reshapes, reshapes, around_gemm, size_arithmetic, size_arithmetic, sliced_to_size, sizes_as_data];

/// The same elements under another shape: neighbours joined, an axis split, a 1 added, or sizes swapped.
pub fn regrouped(g: &Graph, shape: &[Size]) -> Vec<Size> {
    let mut shape = shape.to_vec();
    for _ in 0..g.range(1..=2) {
        let Some(axis) = g.any(0..shape.len()) else { return vec![Size::ONE] };
        let (size, factor) = (shape[axis], g.range(2..=3));
        match g.range(0..=6) {
            0..=2 if axis > 0 => {
                shape.remove(axis);
                shape[axis - 1] = shape[axis - 1] * size;
            }
            0..=4 if size.is_multiple_of(factor) => {
                shape.splice(axis..=axis, g.shuffled([size.map(|length| length / factor), factor.into()]));
            }
            5 => shape.swap(axis, 0),
            _ => shape.insert(axis, Size::ONE),
        }
    }
    shape
}

/// Any operator that changes the shape alone.
pub fn reshaped(g: &Graph, x: Value) -> Value {
    let units: Vec<usize> = g.shuffled((0..x.rank()).filter(|&axis| x.shape[axis] == Size::ONE));
    match g.range(0..=9) {
        0..=2 if !units.is_empty() => g.squeeze(x, &units[..g.range(1..=units.len())]),
        3..=4 => g.unsqueeze(x, &g.shuffled(0..x.rank() + 2)[..2]),
        5 => g.unsqueeze(x, &[g.range(0..=x.rank())]),
        6 if x.rank() > 0 => g.flatten(x, g.range(0..=x.rank())),
        _ => g.reshape(x, &regrouped(g, &x.shape)),
    }
}

fn reshapes(g: &Graph) -> Option<Value> {
    let x = g.data_for("Reshape", 0..=4);
    let y = (0..g.range(1..=3)).fold(x, |y, _| reshaped(g, y));
    Some(if g.percent(25) { g.reshape(y, &x.shape) } else { y })
}

fn around_gemm(g: &Graph) -> Option<Value> {
    let (x, width) = (g.floats(3..=4), g.pick(&[2, 3, 4]));
    let axis = g.range(2..=x.rank() - 1);
    let rows =
        if g.coin() { g.flatten(x, axis) } else { g.reshape(x, &[count(&x.shape[..axis]), count(&x.shape[axis..])]) };
    let product = if g.percent(70) { g.gemm_layer(rows, width, false) } else { g.dense(rows, width) };
    let leading = g.mostly(x.shape[..axis].to_vec(), &[g.shuffled(x.shape[..axis].to_vec())]);
    Some(g.reshape(product, &[leading, if width == 4 && g.coin() { sizes![2, 2] } else { sizes![width] }].concat()))
}

/// A vector of one computed size, and what it holds.
fn expression(g: &Graph, x: Value, depth: usize) -> Option<(Value, Size)> {
    if depth == 0 || g.percent(20) {
        let other = g.find(|value| value.rank() > 0).filter(|_| g.percent(30)).unwrap_or(x);
        let axis = g.axis_of(other)?;
        return Some(match g.range(0..=9) {
            0 => (g.reduce("ReduceProd", g.shape_of(other), &[0], true), count(&other.shape)),
            1 => (g.unsqueeze(g.op("Size", &[other]).typed(I64, &[]), &[0]), count(&other.shape)),
            _ => (g.length(other, axis), other.shape[axis]),
        });
    }
    let (a, left) = expression(g, x, depth - 1)?;
    let number = g.pick(&[1, 2, 2, 3, 4, -1, -2]);
    let (b, right) = if g.percent(35) { expression(g, x, depth - 1)? } else { (g.ints(&[number]), number.into()) };
    let divides = !right.0.contains(&0);
    let apply = |op, combine: fn(i64, i64) -> i64| (g.binary(op, a, b), left.zip(right, combine));
    Some(match g.range(0..=13) {
        0..=1 => apply("Sub", |a, b| a - b),
        2..=3 => apply("Mul", |a, b| a * b),
        4..=5 if divides => apply("Div", |a, b| a / b),
        6 if divides => apply("Mod", |a, b| (a % b + b) % b),
        7 => apply("Min", i64::min),
        8 => apply("Max", i64::max),
        9 if g.coin() => (g.unary("Neg", a), left * -1),
        9 => (g.unary("Abs", a), left.map(i64::abs)),
        10 => {
            let (op, holds): (_, fn(&i64, &i64) -> bool) =
                g.pick(&[("Equal", i64::eq as fn(&i64, &i64) -> bool), ("Less", i64::lt), ("GreaterOrEqual", i64::ge)]);
            let chosen = g.elementwise("Where", &[g.binary(op, a, b), g.ints(&[1]), a]);
            (chosen, left.zip(right, |a, b| if holds(&a, &b) { 1 } else { a }))
        }
        11 => {
            // Halving a small integer is exact.
            let half = g.op("Mul", &[g.cast(a, F32), g.scalar(F32, 0.5)]).exact(true).alike();
            let (op, round): (_, fn(f64) -> f64) =
                g.pick(&[("Floor", f64::floor as fn(f64) -> f64), ("Ceil", f64::ceil), ("Identity", f64::trunc)]);
            (g.cast(g.unary(op, half), I64), left.map(|length| round(length as f64 / 2.0) as i64))
        }
        _ => apply("Add", |a, b| a + b),
    })
}

/// A computed size that shapes a new tensor.
fn size_arithmetic(g: &Graph) -> Option<Value> {
    let x = g.data_for("Shape", 1..=4);
    let (vector, size) = g.hidden(|| expression(g, x, 2))?;
    g.require(size.most() <= 24 && size.least() >= -24);
    Some(match g.range(0..=5) {
        0 => {
            let target = g.concat(&[g.length(x, 0), vector], 0);
            g.op("ConstantOfShape", &[target]).typed(F32, &[x.shape[0], size])
        }
        1 => {
            let (start, step) = (g.range(-1..=2), g.pick(&[1, 1, 2, -1]));
            let length = size.map(|end| Cut { axis: 0, start: start + 32, end: end + 32, step }.length(64));
            g.op("Range", &[g.scalar(I64, start as f64), g.squeeze(vector, &[0]), g.scalar(I64, step as f64)])
                .gives(&[length])
        }
        2 => g.op("Expand", &[g.fresh(g.float, &sizes![2, 1]), vector]).gives(&sizes![2, size]),
        3 if x.rank() == 1 => g.op("Tile", &[x, vector]).gives(&[x.shape[0] * size]),
        4 if g.opset >= 11 && x.is_filled() => {
            let pads = g.concat(&[g.ints(&vec![0; 2 * x.rank() - 1]), vector], 0);
            g.require((x.last() + size).least() > 0);
            g.op("Pad", &[x, pads]).gives(&x.shape.with(x.rank() - 1, x.last() + size))
        }
        _ => g.unary("Identity", vector),
    })
}

/// A Slice with a computed bound, which may be negative or lie beyond the end.
fn sliced_to_size(g: &Graph) -> Option<Value> {
    let x = g.data_for("Slice", 1..=3);
    let (axis, is_end) = (g.axis_of(x)?, g.coin());
    let (bound, size) = g.hidden(|| expression(g, x, 1))?;
    let other = if is_end { g.range(0..=1) } else { g.pick(&[i64::MAX, -1, 3]) };
    let cut = |bound| if is_end { Cut::new(axis, other, bound) } else { Cut::new(axis, bound, other) };
    let [start, end] = if is_end { [g.ints(&[other]), bound] } else { [bound, g.ints(&[other])] };
    g.require(g.opset >= 10);
    let shape = x.shape.with(axis, x.shape[axis].zip(size, |length, bound| cut(bound).length(length)));
    let y = g.op("Slice", &[x, start, end, g.ints(&[axis as i64])]).gives(&shape);
    Some(if g.coin() { g.shape_of(y) } else { y })
}

/// A shape that is cut, turned and joined like any other tensor, as exporters do for the amounts of a Pad.
fn sizes_as_data(g: &Graph) -> Option<Value> {
    let x = g.data_for("Shape", 1..=4);
    let source = if g.coin() { g.activation(x) } else { x };
    let mut sizes = g.shape_of(source);
    for _ in 0..g.range(1..=4) {
        let axis = g.axis_of(sizes)?;
        sizes = match g.range(0..=6) {
            0 => g.concat(&g.shuffled([sizes, g.weights(I64, &sizes.shape)]), axis),
            1 => g.concat(&[sizes, sizes], axis),
            2 => g.slice(sizes, &[super::movement::cut(g, sizes, axis)]),
            3 => {
                g.gather(sizes, axis, g.indices(I64, &of_lengths(&g.numbers(g.range(0..=2), 1..=2)), sizes.shape[axis]))
            }
            4 => g.transpose(sizes, &g.shuffled(0..sizes.rank())),
            5 => g.commuted(g.pick(&["Add", "Mul", "Sub"]), sizes, g.weights(I64, &[])),
            _ => reshaped(g, sizes),
        };
    }
    Some(sizes)
}
