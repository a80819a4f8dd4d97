//! Numbers that a conversion to float16 must leave in float32: angles, ids, and tiny or huge constants.

use super::prelude::*;

pub const MOTIFS: &[Motif] = &[angles, ids_as_floats, extreme_constant];

/// Whole numbers that float16 does not hold, as float32.
fn positions(g: &Graph, length: Size) -> Value {
    let position = || g.range(2049..=6000).into();
    match g.range(0..=2) {
        0 => g.cast(g.input_of(g.pick(&[I64, I32]), &[length], position), F32),
        1 => g.gather(g.drawn(F32, &sizes![8], position), 0, g.input_of(I64, &[length], || g.range(0..=7).into())),
        _ => {
            let end = g.commuted("Add", g.squeeze(g.measure(length), &[0]), g.scalar(I64, 4097.0));
            g.cast(g.op("Range", &[g.scalar(I64, 4097.0), end, g.scalar(I64, 1.0)]).gives(&[length]), F32)
        }
    }
}

fn angles(g: &Graph) -> Option<Value> {
    let x = g.input(F32, &sizes![g.extent(), 2]);
    let angles = g.hidden(|| {
        let column = g.unsqueeze(positions(g, x.shape[0]), &[1]);
        let rates = g.drawn(F32, &sizes![1, 2], || g.pick(&[1.0, 0.1, 0.316]));
        if g.coin() { g.matmul(column, rates) } else { g.commuted("Mul", column, rates) }
    });
    let wave = g.hidden(|| g.unary(g.pick(&["Cos", "Sin"]), angles));
    Some(g.dense(g.hidden(|| g.commuted("Mul", x, wave)), 2))
}

/// Ids that travel as floats, also beside data, and index a table in the end.
fn ids_as_floats(g: &Graph) -> Option<Value> {
    let x = g.input(F32, &sizes![g.extent(), 2]);
    g.require(!g.has_specials);
    let index = g.hidden(|| {
        let column = match g.coin() {
            true => g.unsqueeze(positions(g, x.shape[0]), &[1]),
            false => g.input_of(F32, &x.shape.with(1, 1), || g.range(2049..=50000).into()),
        };
        let ids = match g.coin() {
            true => g.commuted("Add", column, g.scalar(F32, 1.0)),
            false => {
                let parts = g.split(g.concat(&[column, x], 1), 1, &[1, 2]);
                g.dense(parts[1], 2);
                parts[0]
            }
        };
        g.binary("Mod", g.cast(Value { exact: true, ..ids }, I64), g.scalar(I64, 7.0))
    });
    Some(g.dense(g.gather(g.weights(F32, &sizes![7, 2]), 0, index), 2))
}

/// A constant with one element beyond the range of float16, between two products.
fn extreme_constant(g: &Graph) -> Option<Value> {
    let y = g.unary("Relu", g.dense(g.filled_data(F32, 1..=3), 2));
    let beside_one = |extreme: f64| g.vector(F32, &g.shuffled([extreme, 1.0]));
    let tamed = g.hidden(|| match g.range(0..=2) {
        0 => g.unary("Tanh", g.binary("Div", y, beside_one(1e-8))),
        1 => g.unary("Tanh", g.unary("Log", g.commuted("Add", y, beside_one(1e-9)))),
        _ => g.unary("Tanh", g.commuted("Mul", y, beside_one(1e6))),
    });
    Some(g.dense(tamed, 2))
}
