//! Activations and normalizations, spelled out in many arrangements.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use super::prelude::*;

pub const MOTIFS: &[Motif] = &[
    gelu,
    gelu,
    swish,
    sigmoid,
    mish,
    hard_sigmoid,
    leaky_relu,
    elu,
    soft,
    softmax,
    log_softmax,
    normalization,
    normalization,
    normalization,
];

/// `x`, or now and then another value of its shape.
fn again(g: &Graph, x: Value) -> Value {
    if g.percent(4) { g.shaped(x.dtype, &x.shape) } else { x }
}

fn power(g: &Graph, x: Value, exponent: usize) -> Value {
    match g.coin() {
        true => g.binary("Pow", x, g.number(x, exponent as f64)),
        false => (1..exponent).fold(x, |product, _| g.commuted("Mul", product, x)),
    }
}

fn gelu(g: &Graph) -> Option<Value> {
    let mut x = g.floats(0..=3);
    if g.percent(40) {
        x = g.commuted("Add", x, g.weights(x.dtype, &g.mostly(sizes![x.last()], &[sizes![1], sizes![1, x.last()]])));
    }
    let gate = match g.range(0..=4) {
        0 => return Some(g.op("Gelu", &[x]).unless("approximate", g.pick(&["none", "tanh"]), "none").alike()),
        1..=2 => g.unary("Erf", g.times(x, FRAC_1_SQRT_2)),
        3 => g.unary("Tanh", g.times(g.commuted("Add", x, g.times(power(g, x, 3), 0.044715)), FRAC_2_PI.sqrt())),
        _ => g.unary(
            "Tanh",
            g.commuted("Mul", g.times(x, FRAC_2_PI.sqrt()), g.plus(g.times(power(g, x, 2), 0.044715), 1.0)),
        ),
    };
    let x = again(g, x);
    Some(match g.range(0..=3) {
        0 => g.commuted("Mul", g.times(x, 0.5), g.plus(gate, 1.0)),
        1 => g.times(g.commuted("Mul", x, g.plus(gate, 1.0)), 0.5),
        2 => g.commuted("Mul", x, g.plus(g.times(gate, 0.5), 0.5)),
        _ => g.times(g.commuted("Add", x, g.commuted("Mul", x, gate)), 0.5),
    })
}

fn swish(g: &Graph) -> Option<Value> {
    let x = g.floats(0..=4);
    let scaled = if g.coin() { x } else { g.times(x, g.pick(&[1.702, -1.0, 0.5])) };
    let gate = g.unary("Sigmoid", if g.miss() { g.plus(scaled, 0.25) } else { scaled });
    Some(g.commuted("Mul", again(g, x), gate))
}

fn sigmoid(g: &Graph) -> Option<Value> {
    let x = g.floats(0..=3);
    let below = g.hidden(|| {
        let negated = if g.coin() { g.unary("Neg", x) } else { g.times(x, -1.0) };
        g.commuted("Add", g.unary("Exp", negated), g.number(x, g.mostly(1.0, &[1.125])))
    });
    Some(match g.range(0..=2) {
        0 => g.unary("Reciprocal", below),
        1 => g.binary("Div", g.about(x, 1.0), below),
        _ => g.binary("Div", again(g, x), below),
    })
}

fn mish(g: &Graph) -> Option<Value> {
    let x = g.floats(0..=3);
    Some(g.commuted("Mul", again(g, x), g.unary("Tanh", g.unary(g.mostly("Softplus", &["Softsign"]), x))))
}

fn hard_sigmoid(g: &Graph) -> Option<Value> {
    let x = g.floats(0..=4);
    let relu6 = || g.clip(g.plus(x, 3.0), Some(g.mostly(0.0, &[1.0])), g.mostly(Some(6.0), &[None, Some(4.0)]));
    let gate = match g.range(0..=4) {
        0 => g.times(relu6(), 1.0 / 6.0),
        1 => return Some(g.times(g.commuted("Mul", again(g, x), relu6()), 1.0 / 6.0)),
        2 => g.clip(g.plus(g.times(x, g.pick(&[0.2, -0.5])), 0.5), Some(0.0), Some(1.0)),
        3 => g.plus(g.times(g.clip(x, Some(-1.0), Some(1.0)), 0.5), 0.5),
        _ => g
            .op("HardSigmoid", &[x])
            .unless("alpha", g.mostly(1.0 / 6.0, &[0.2, 0.17]), 0.2)
            .unless("beta", g.mostly(0.5, &[0.4]), 0.5)
            .alike(),
    };
    Some(if g.coin() { g.commuted("Mul", again(g, x), gate) } else { gate })
}

fn leaky_relu(g: &Graph) -> Option<Value> {
    let (x, slope) = (g.floats(1..=3), g.pick(&[0.1, 0.25, 0.25, 1.0, 2.0, -0.5]));
    Some(match g.range(0..=2) {
        0 => g.commuted(g.mostly("Max", &["Min"]), again(g, x), g.times(x, slope)),
        1 => g.op("PRelu", &[x, g.full(x.dtype, &vec![Size::ONE; g.range(0..=x.rank())], slope)]).alike(),
        _ => {
            let threshold = if x.exact { g.mostly(0.0, &[0.5]) } else { 0.0 };
            let (op, operands) = (
                g.pick(&["Greater", "GreaterOrEqual", "Less", "LessOrEqual"]),
                g.shuffled([x, g.scalar(x.dtype, threshold)]),
            );
            let test = g.hidden(|| g.op(op, &operands).continuous().typed(Bool, &x.shape));
            let keeps_first = (op.starts_with("Greater") == (operands[0] == x)) != g.miss();
            let scaled = g.times(x, slope);
            g.elementwise("Where", &if keeps_first { [test, x, scaled] } else { [test, scaled, x] })
        }
    })
}

fn elu(g: &Graph) -> Option<Value> {
    let x = g.floats(1..=3);
    let threshold = if x.exact { g.mostly(0.0, &[0.5]) } else { 0.0 };
    let (op, operands) = (g.pick(&["Greater", "Less"]), g.shuffled([x, g.scalar(x.dtype, threshold)]));
    let test = g.hidden(|| g.op(op, &operands).continuous().typed(Bool, &x.shape));
    let below = g.hidden(|| g.times(g.plus(g.unary("Exp", again(g, x)), -1.0), g.pick(&[1.0, 1.5, -0.5])));
    let keeps_first = ((op == "Greater") == (operands[0] == x)) != g.miss();
    Some(g.elementwise("Where", &if keeps_first { [test, x, below] } else { [test, below, x] }))
}

fn soft(g: &Graph) -> Option<Value> {
    let (x, inner) = (g.floats(0..=3), g.pick(&["Exp", "Abs"]));
    let sum = g.hidden(|| g.commuted("Add", g.unary(inner, x), g.number(x, g.mostly(1.0, &[1.125]))));
    Some(if inner == "Exp" { g.unary("Log", sum) } else { g.binary("Div", again(g, x), sum) })
}

/// Mostly the last axis, else the last two, or any.
fn trailing_axes(g: &Graph, x: Value) -> Vec<usize> {
    match g.range(0..=9) {
        0 => g.some_axes(x.rank()),
        1..=2 => g.shuffled(x.rank().saturating_sub(2)..x.rank()),
        _ => vec![x.rank() - 1],
    }
}

/// A reduction that mostly keeps its axes, and mostly runs over these.
fn statistic(g: &Graph, op: &str, x: Value, axes: &[usize]) -> Value {
    g.reduce(op, x, if g.percent(3) { &[0] } else { axes }, g.percent(96))
}

fn softmax(g: &Graph) -> Option<Value> {
    let x = g.filled_data(g.float, 1..=4);
    let axes = trailing_axes(g, x);
    let shifted =
        if g.coin() { g.binary("Sub", x, statistic(g, "ReduceMax", again(g, x), &axes)) } else { g.unary("Tanh", x) };
    let powers = g.unary("Exp", shifted);
    let total = statistic(g, "ReduceSum", powers, &axes);
    Some(if g.percent(75) {
        g.binary("Div", powers, total)
    } else {
        g.commuted("Mul", powers, g.unary("Reciprocal", total))
    })
}

fn log_softmax(g: &Graph) -> Option<Value> {
    // Bounded, since the spelled-out forms overflow and underflow where the operator does not.
    let x = g.unary("Tanh", g.filled_data(g.float, 1..=4));
    let axes = trailing_axes(g, x);
    Some(match g.range(0..=2) {
        0 => g.unary("Log", g.softmax("Softmax", x, axes[0])),
        1 => g.binary("Sub", again(g, x), statistic(g, "ReduceLogSumExp", x, &axes)),
        _ => g.binary("Sub", again(g, x), g.unary("Log", statistic(g, "ReduceSum", g.unary("Exp", x), &axes))),
    })
}

fn normalization(g: &Graph) -> Option<Value> {
    let x = g.filled_data(g.float, 1..=4);
    Some(normalized(g, x, &trailing_axes(g, x), g.percent(60)))
}

/// A layer normalization if it is `centred`, and else an RMS normalization.
pub fn normalized(g: &Graph, narrow: Value, axes: &[usize], centred: bool) -> Value {
    let row: Vec<Size> = axes.iter().map(|&axis| narrow.shape[axis]).collect();
    g.require(count(&row).least() > 2);
    let x = if narrow.dtype == F16 && g.percent(70) { g.cast(narrow, F32) } else { narrow };
    let deviation = if centred { g.binary("Sub", x, statistic(g, "ReduceMean", again(g, x), axes)) } else { x };
    let squares = power(g, deviation, 2);
    let variance = match g.percent(80) {
        true => statistic(g, "ReduceMean", squares, axes),
        false => g.binary(
            "Div",
            statistic(g, "ReduceSum", squares, axes),
            g.number(x, (count(&row).least() - i64::from(g.miss())) as f64),
        ),
    };
    let padded = g.commuted("Add", variance, g.number(x, g.epsilon()));
    let mut y = match g.range(0..=4) {
        0 => g.commuted("Mul", deviation, g.hidden(|| g.binary("Pow", padded, g.number(x, -0.5)))),
        1 => g.commuted("Mul", deviation, g.hidden(|| g.unary("Reciprocal", g.unary("Sqrt", padded)))),
        2 => g.binary("Div", deviation, g.binary("Pow", padded, g.number(x, g.mostly(0.5, &[0.25])))),
        _ => g.binary("Div", deviation, g.unary("Sqrt", padded)),
    };
    if y.dtype != narrow.dtype {
        y = g.cast(y, narrow.dtype);
    }
    let trailing = &x.shape[x.rank() - axes.len()..];
    for op in g.mostly(["Mul", "Add"], &[["Add", "Mul"], ["Mul", "Sub"]]) {
        let shape = g
            .pick(&[trailing, trailing, trailing, &[&[Size::ONE], trailing].concat(), &g.partner_shape(&x.shape)])
            .to_vec();
        y = if g.percent(75) { g.commuted(op, y, g.weights(y.dtype, &shape)) } else { y };
    }
    y
}
