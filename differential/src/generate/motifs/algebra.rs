//! Neutral operands, no-ops, casts, selections, and work that is done twice or never read.

use graphwright::tensor::Tensor;

use super::prelude::*;
use crate::generate::sources::{EVERYDAY_TYPES, filled};
use crate::generate::spell::Cut;

pub const MOTIFS: &[Motif] = &[
    neutral_operand,
    neutral_operand,
    no_op,
    no_op,
    dropout,
    casts,
    casts_of_large_numbers,
    cast_like,
    repeated,
    reciprocal,
    relu_clip,
    selection,
    twins,
    equal_weights,
    label_encoders,
];

fn neutral_operand(g: &Graph) -> Option<Value> {
    let (op, neutral) = g.pick(&[
        ("Mul", 1.0),
        ("Div", 1.0),
        ("Pow", 1.0),
        ("And", 1.0),
        ("Add", 0.0),
        ("Add", -0.0),
        ("Sub", 0.0),
        ("Sub", -0.0),
        ("Or", 0.0),
        ("Xor", 0.0),
        ("Mul", 0.0),
        ("And", 0.0),
        ("Or", 1.0),
    ]);
    let x = g.data_for(op, 0..=3);
    let shape = if g.coin() { Vec::new() } else { g.fixed_partner_shape(&x.shape) };
    let last = g.mostly(neutral, &[if x.dtype.is_float() && op != "Pow" { neutral + 0.002 } else { 2.0 }]);
    let dtype = if op == "Pow" && g.opset >= 12 { g.pick(&[x.dtype, I64, F32]) } else { x.dtype };
    let operand =
        g.constant(filled(
            dtype,
            &shape,
            0,
            |index| if index as i64 + 1 == count(&shape).least() { last } else { neutral },
        ));
    Some(if ["Div", "Pow"].contains(&op) { g.binary(op, x, operand) } else { g.commuted(op, x, operand) })
}

fn no_op(g: &Graph) -> Option<Value> {
    let x = g.data_for("Identity", 1..=4);
    let axis = g.axis_of(x)?;
    let size = x.shape[axis];
    Some(match g.range(0..=11) {
        0 => g.unary("Identity", x),
        1 => g.cast(x, x.dtype),
        2 => g.concat(&[x], axis),
        3 => g.elementwise(g.pick(&["Sum", "Mean", "Max", "Min"]), &[x]),
        4 => {
            let whole = Cut::new(
                axis,
                g.pick(&[0, 0, -size.most(), i64::MIN]),
                g.pick(&[i64::MAX, i32::MAX.into(), size.most(), size.least(), -1]),
            );
            g.slice(x, &[g.mostly(whole, &[Cut { axis, start: -1, end: i64::MIN, step: -1 }])])
        }
        5 => g.split(x, axis, &[size.fixed()?])[0],
        6 => {
            let amounts: Vec<_> = (0..x.rank()).map(|_| g.mostly([0, 0], &[[1, -1], [-1, 1]])).collect();
            g.require(x.is_filled());
            g.pad(x, &amounts, "constant", g.pick(&[0.0, 1.0]))
        }
        7 => g.transpose(x, &(0..x.rank()).collect::<Vec<_>>()),
        8 => {
            let indices: Vec<i64> = (0..size.least()).collect();
            g.gather(x, axis, g.ints(&g.mostly(indices.clone(), &[g.shuffled(indices)])))
        }
        9 => g.op("Tile", &[x, g.ints(&vec![1; x.rank()])]).alike(),
        10 => g.expand(x, &g.partner_shape(&x.shape)),
        _ => {
            let unit = g.any((0..x.rank()).filter(|&axis| x.shape[axis] == Size::ONE))?;
            g.reduce(g.pick(&["ReduceMax", "ReduceMin", "ReduceL1"]), x, &[unit], true)
        }
    })
}

fn dropout(g: &Graph) -> Option<Value> {
    let x = g.floats(0..=3);
    if g.opset < 12 {
        return Some(g.op("Dropout", &[x]).unless("ratio", g.pick(&[0.5, 0.25]), 0.5).alike());
    }
    // In training mode it is random, unless it drops nothing.
    let trains = g.miss();
    let ratio = g.optional(if trains { 100 } else { 50 }, || g.scalar(F32, if trains { 0.0 } else { 0.25 }));
    let mode = g.optional(if trains { 100 } else { 50 }, || g.scalar(Bool, f64::from(trains)));
    Some(g.op("Dropout", &[x, ratio, mode]).outputs(&[(x.dtype, &*x.shape), (Bool, &x.shape)][..g.range(1..=2)])[0])
}

fn casts(g: &Graph) -> Option<Value> {
    let start = g.exact_data(g.pick(&EVERYDAY_TYPES), 0..=3);
    let mut x = start;
    for _ in 0..g.range(1..=3) {
        let to = if g.percent(30) { start.dtype } else { g.pick(&EVERYDAY_TYPES) };
        // ONNX does not define what a float becomes that the integer type cannot hold.
        if x.dtype.is_float() && [I8, U8].contains(&to) {
            x = g.clip(x, Some(if to == U8 { 0.0 } else { -100.0 }), Some(100.0));
        }
        x = g.cast(x, to);
    }
    Some(match g.range(0..=9) {
        0..=1 => g.shape_of(x),
        2..=3 => g.op("Size", &[x]).typed(I64, &[]),
        _ => x,
    })
}

/// Numbers that a narrower type in the middle wraps or rounds.
fn casts_of_large_numbers(g: &Graph) -> Option<Value> {
    let (from, large) = g.pick(&[
        (I64, (1i64 << 40) + 257),
        (I64, (1 << 24) + 1),
        (I32, (1 << 24) + 1),
        (I32, 300),
        (U8, 200),
        (I8, -100),
    ]);
    let x = g.drawn(from, &g.shape(1..=2), || g.pick(&[large, 1, 0]) as f64);
    let middle = g.pick(&[I64, I32, I8, U8, F32, F64, Bool]);
    let to = if middle.is_float() { g.pick(&[I64, F64, Bool]) } else { g.pick(&[I64, I32, I8, U8, F64, Bool]) };
    // The remainder keeps the low bits, and is small enough for other motifs.
    let wide = g.hidden(|| g.cast(g.cast(g.cast(x, middle), to), I64));
    Some(g.binary("Mod", wide, g.scalar(I64, 7.0)))
}

fn cast_like(g: &Graph) -> Option<Value> {
    let (x, like) = (g.floats(0..=3), g.data(g.pick(&[F32, F16, F64]), 0..=2));
    Some(g.op("CastLike", &[x, like]).typed(like.dtype, &x.shape))
}

fn repeated(g: &Graph) -> Option<Value> {
    const OPS: [&str; 9] = ["Not", "Neg", "BitwiseNot", "Relu", "Abs", "Floor", "Ceil", "Round", "Sign"];
    let op = g.pick(&OPS);
    let x = g.exact_data(g.dtype_for(op), 0..=3);
    Some(g.unary(g.mostly(op, &OPS), g.unary(op, x)))
}

fn reciprocal(g: &Graph) -> Option<Value> {
    let x = g.data_for("Div", 0..=3);
    let divisor = g.input_of(x.dtype, &g.partner_shape(&x.shape), || g.range(1.0..=3.0));
    let one = if g.coin() { g.about(divisor, 1.0) } else { g.full(x.dtype, &g.fixed_partner_shape(&x.shape), 1.0) };
    let inverse = if g.coin() { g.unary("Reciprocal", divisor) } else { g.binary("Div", one, divisor) };
    Some(g.commuted("Mul", x, inverse))
}

fn relu_clip(g: &Graph) -> Option<Value> {
    let x = g.data_for("Relu", 0..=3);
    let bound = || g.percent(75).then(|| g.pick(&[-2.0, -1.0, -0.0, 0.0, 1.0, 2.0, 6.0]));
    let (min, max) = (bound(), bound());
    // Before opset 13, ONNX does not say which bound wins if they cross.
    g.require(g.opset >= 13 || max.is_none() || min <= max);
    Some(if g.coin() { g.clip(g.unary("Relu", x), min, max) } else { g.unary("Relu", g.clip(x, min, max)) })
}

fn selection(g: &Graph) -> Option<Value> {
    let yes = g.data_for("Where", 0..=3);
    let no = if g.percent(25) { yes } else { g.partner(yes) };
    let condition = match g.range(0..=3) {
        0 => g.full(Bool, &g.fixed_partner_shape(&yes.shape), g.pick(&[0.0, 1.0])),
        1 => g.shaped(Bool, &g.partner_shape(&yes.shape)),
        _ => g.unary("Not", g.shaped(Bool, &g.partner_shape(&yes.shape))),
    };
    let branches = g.shuffled([yes, no]);
    Some(g.elementwise("Where", &[condition, branches[0], branches[1]]))
}

/// Two nodes that are equal, or differ in the order of their operands or in one attribute.
fn twins(g: &Graph) -> Option<Value> {
    let x = g.floats(1..=3);
    let (other, axis, kind) = (g.partner(x), g.axis_of(x)?, g.range(0..=5));
    let op = g.pick(&["Add", "Mul", "Sub", "Max", "Min", "Sum", "Mean"]);
    let twin = || match kind {
        0 => g.commuted(op, x, other),
        1 => g.op("LeakyRelu", &[x]).unless("alpha", g.pick(&[0.01, 0.01, 0.2]), 0.01).alike(),
        2 => g.softmax("Softmax", x, g.mostly(axis, &[0])),
        3 => g.reduce("ReduceSum", x, &[axis], g.percent(80)),
        4 => g.binary("Mul", x, g.number(x, g.pick(&[0.0, -0.0, 2.0, 2.0]))),
        _ => g.elementwise("Sum", &g.shuffled([x, other, x])),
    };
    let (first, second) = (twin(), twin());
    Some(if g.coin() { g.binary("Sub", g.activation(first), second) } else { second })
}

/// Constants that are large enough to count as weights: equal, transposed, or equal but for their last element.
fn equal_weights(g: &Graph) -> Option<Value> {
    let (rows, columns) = g.mostly((32, 36), &[(128, 128), (128, 130)]);
    let numbers: Vec<f64> = (0..rows * columns).map(|_| f64::from(g.range(-4..=4)) / 16.0).collect();
    let x = g.input(g.float, &sizes![g.extent(), rows as i64]);
    let first = g.matmul(x, g.constant(Tensor::from_f64s(x.dtype, &[rows, columns], &numbers).ok()?));
    let nudge = |index: usize| if index + 1 == numbers.len() { g.pick(&[0.0, 0.0, 1.0]) } else { 0.0 };
    Some(if rows > 32 {
        let element = |index: usize| numbers[index % rows * columns + index / rows] + nudge(index);
        g.matmul(first, g.constant(filled(x.dtype, &sizes![columns as i64, rows as i64], 0, element)))
    } else {
        let twin = filled(x.dtype, &sizes![rows as i64, columns as i64], 0, |index| numbers[index] + nudge(index));
        g.matmul(g.activation(x), g.constant(twin))
    })
}

fn label_encoders(g: &Graph) -> Option<Value> {
    let labels = || g.shuffled(-2..=3i64)[..3].to_vec();
    let words = || labels().iter().map(|label| format!("w{label}")).collect::<Vec<_>>();
    let (x, through_words) = (g.data(I64, 1..=2), g.coin());
    let first = g.op("ai.onnx.ml.LabelEncoder", &[x]).with("keys_int64s", labels());
    let middle = g.hidden(|| match through_words {
        true => first
            .with("values_strings", words())
            .with_if(g.coin(), "default_string", "w1")
            .typed(DType::String, &x.shape),
        false => first.with("values_int64s", labels()).with_if(g.coin(), "default_int64", 1).alike(),
    });
    let second = g.op("ai.onnx.ml.LabelEncoder", &[middle]);
    let second =
        if through_words { second.with("keys_strings", words()) } else { second.with("keys_int64s", labels()) };
    Some(second.with("values_int64s", labels()).with_if(g.coin(), "default_int64", 4).typed(I64, &x.shape))
}
