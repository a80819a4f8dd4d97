//! Plain operators that compute, for folding, inference, opset conversion and the native engine.

use super::prelude::*;
use crate::generate::size::broadcast;

pub const MOTIFS: &[Motif] = &[
    |g| Some(g.activation(g.floats(0..=4))),
    |g| Some(reduced(g, g.data_for("ReduceSum", 0..=4))),
    |g| Some(reduced(g, g.floats(1..=4))),
    |g| arg_extreme(g, g.exact_data(g.dtype_for("ArgMax"), 1..=3)),
    |g| Some(g.batch_norm(g.floats(2..=4))),
    function,
    function,
    with_parameters,
    arithmetic,
    arithmetic,
    division,
    power,
    softmax,
    cumulative_sum,
    einsum,
    instance_norm,
    row_norm,
    channel_norm,
    recurrence,
    grid_sample,
    loss,
];

fn function(g: &Graph) -> Option<Value> {
    const ANYWHERE: [&str; 13] =
        ["Sin", "Cos", "Atan", "Asinh", "Erf", "Abs", "Neg", "Sign", "Floor", "Ceil", "Round", "Not", "BitwiseNot"];
    const NEAR_ZERO: [&str; 7] = ["Exp", "Tan", "Sinh", "Cosh", "Asin", "Acos", "Atanh"];
    const ABOVE_ONE: [&str; 4] = ["Sqrt", "Log", "Reciprocal", "Acosh"];
    let op = g.pick(&ANYWHERE);
    Some(match g.range(0..=9) {
        0..=1 => g.unary(g.pick(&NEAR_ZERO), g.clip(g.floats(0..=3), Some(-0.875), Some(0.875))),
        2..=3 => g.unary(g.pick(&ABOVE_ONE), g.clip(g.unary("Abs", g.floats(0..=3)), Some(1.125), None)),
        4 => {
            let x = g.exact_data(g.float, 0..=3);
            match g.coin() {
                true => g.op("IsNaN", &[x]).typed(Bool, &x.shape),
                false => g.op("IsInf", &[x]).unless("detect_negative", g.range(0..=1), 1).typed(Bool, &x.shape),
            }
        }
        _ => g.unary(op, g.data_for(op, 0..=3)),
    })
}

fn with_parameters(g: &Graph) -> Option<Value> {
    let (op, name) = g.pick(&[
        ("Celu", "alpha"),
        ("Selu", "gamma"),
        ("ThresholdedRelu", "alpha"),
        ("Shrink", "lambd"),
        ("Shrink", "bias"),
        ("Swish", "alpha"),
    ]);
    // ONNX Runtime runs Swish at no later opset.
    g.require(op != "Swish" || g.opset == 24);
    Some(g.op(op, &[g.exact_data(g.float, 0..=3)]).with_if(g.percent(70), name, g.pick(&[0.25, 0.5, 1.5])).alike())
}

fn arithmetic(g: &Graph) -> Option<Value> {
    const BINARY: [&str; 14] = [
        "Add",
        "Sub",
        "Mul",
        "And",
        "Or",
        "Xor",
        "Equal",
        "Less",
        "Greater",
        "LessOrEqual",
        "GreaterOrEqual",
        "BitwiseAnd",
        "BitwiseOr",
        "BitwiseXor",
    ];
    let (op, count) =
        if g.percent(70) { (g.pick(&BINARY), 2) } else { (g.pick(&["Sum", "Mean", "Max", "Min"]), g.range(2..=3)) };
    let x = g.data_for(op, 0..=4);
    Some(g.elementwise(op, &g.shuffled((1..count).map(|_| g.partner(x)).chain([x]))))
}

fn division(g: &Graph) -> Option<Value> {
    let op = g.pick(&["Div", "Mod"]);
    let x = g.data_for(op, 0..=3);
    let divisors: &[f64] = if x.dtype == U8 { &[1.0, 2.0, 3.0] } else { &[1.0, 2.0, 3.0, -2.0, -3.0] };
    let divisor = g.drawn(x.dtype, &g.partner_shape(&x.shape), || g.pick(divisors));
    let shape = broadcast(&x.shape, &divisor.shape)?;
    let truncates = op == "Mod" && (x.dtype.is_float() || g.coin());
    Some(g.op(op, &[x, divisor]).with_if(truncates, "fmod", 1).gives(&shape))
}

fn power(g: &Graph) -> Option<Value> {
    let x = g.data_for("Pow", 0..=3);
    let dtype = if g.opset >= 12 && g.coin() { g.pick(&[I64, I32, F32]) } else { x.dtype };
    let exponents = g.drawn(dtype, &g.fixed_partner_shape(&x.shape), || g.range(0..=2).into());
    Some(g.binary("Pow", x, exponents))
}

pub fn reduced(g: &Graph, x: Value) -> Value {
    const OPS: [&str; 10] = [
        "ReduceSum",
        "ReduceMax",
        "ReduceMin",
        "ReduceL1",
        "ReduceSumSquare",
        "ReduceProd",
        "ReduceMean",
        "ReduceL2",
        "ReduceLogSumExp",
        "ReduceLogSum",
    ];
    let op = g.pick(&OPS[..if x.dtype.is_float() { 10 } else { 6 }]);
    let axes = if g.miss() { Vec::new() } else { g.some_axes(x.rank()) };
    // Only a sum of nothing is defined at every opset.
    g.require(x.is_filled() || op == "ReduceSum");
    let x = match op {
        "ReduceLogSum" => g.unary("Sigmoid", x),
        "ReduceProd" | "ReduceSumSquare" => g.clip(x, Some(-1.0), Some(1.0)),
        _ => x,
    };
    g.reduce(op, x, &axes, g.percent(60))
}

pub fn arg_extreme(g: &Graph, x: Value) -> Option<Value> {
    let (axis, keeps) = (g.axis_of(x).filter(|_| x.is_filled())?, g.coin());
    let shape = [&x.shape[..axis], &[Size::ONE][..usize::from(keeps)], &x.shape[axis + 1..]].concat();
    let node = g.op(g.pick(&["ArgMax", "ArgMin"]), &[x]).unless("axis", g.axis(axis, x.rank()), 0);
    Some(
        node.unless("keepdims", i64::from(keeps), 1)
            .since(12, "select_last_index", g.pick(&[0, 0, 1]), 0)
            .typed(I64, &shape),
    )
}

fn softmax(g: &Graph) -> Option<Value> {
    let x = g.floats(1..=4);
    Some(g.softmax(g.pick(&["Softmax", "LogSoftmax", "Hardmax"]), x, g.axis_of(x)?))
}

fn cumulative_sum(g: &Graph) -> Option<Value> {
    let x = g.data_for("CumSum", 1..=3);
    let axis = g.scalar(g.pick(&[I32, I64]), g.axis(g.axis_of(x)?, x.rank()) as f64);
    Some(g.op("CumSum", &[x, axis]).flag("exclusive", g.coin()).flag("reverse", g.coin()).alike())
}

fn einsum(g: &Graph) -> Option<Value> {
    const EQUATIONS: [&str; 10] = [
        "ij,jk->ik",
        "bij,bkj->bik",
        "ij->ji",
        "ii->i",
        "ij->",
        "i,j->ij",
        "bij,j->ib",
        "ij,ij->i",
        "ij,jk,kb->ib",
        "bij,bjk->kbi",
    ];
    let (equation, dtype) = (g.pick(&EQUATIONS), g.dtype_for("Einsum"));
    let extents = [(); 4].map(|()| g.extent());
    let shape = |term: &str| term.chars().filter_map(|letter| Some(extents["bijk".find(letter)?])).collect::<Vec<_>>();
    let (terms, result) = equation.split_once("->")?;
    let operands: Vec<Value> = terms.split(',').map(|term| g.shaped(dtype, &shape(term))).collect();
    let spelled = match g.range(0..=3) {
        0 if result.contains('b') => equation.replace('b', "..."),
        1 if result == "ik" => terms.to_owned(),
        _ => equation.to_owned(),
    };
    Some(g.op("Einsum", &operands).with("equation", spelled).gives(&shape(result)))
}

pub fn instance_norm(g: &Graph) -> Option<Value> {
    let x = g.image(g.float, g.spatial_rank());
    g.require(x.is_filled() && count(&x.shape[2..]).least() > 2);
    let inputs = [x, g.weights(x.dtype, &x.shape[1..2]), g.weights(x.dtype, &x.shape[1..2])];
    let node = match g.opset >= 21 && g.coin() {
        true => g.op("GroupNormalization", &inputs).with("num_groups", g.grouping(x).0),
        false => g.op("InstanceNormalization", &inputs),
    };
    Some(node.unless("epsilon", g.epsilon(), 1e-5).alike())
}

fn row_norm(g: &Graph) -> Option<Value> {
    let x = g.filled_data(g.float, 1..=4);
    let axis = g.axis_of(x).filter(|&axis| x.shape[axis].least() > 2)?;
    Some(match g.range(0..=2) {
        0 => g.layer_norm(x, axis),
        1 => {
            let node = g.op("RMSNormalization", &[x, g.weights(x.dtype, &x.shape[axis..])]);
            node.unless("axis", g.axis(axis, x.rank()), -1).unless("epsilon", g.epsilon(), 1e-5).alike()
        }
        _ => g
            .op("LpNormalization", &[g.unary("Sigmoid", x)])
            .unless("axis", axis as i64, -1)
            .unless("p", g.range(1..=2), 2)
            .alike(),
    })
}

fn channel_norm(g: &Graph) -> Option<Value> {
    let x = g.image(g.float, 2);
    g.require(x.is_filled());
    Some(match g.coin() {
        true => g
            .op("LRN", &[x])
            .with("size", g.pick(&[1, 3, 5]))
            .with_if(g.coin(), "alpha", 0.5)
            .with_if(g.coin(), "bias", 2.0)
            .alike(),
        false => g.op("GlobalLpPool", &[x]).unless("p", g.range(1..=3), 2).gives(&x.shape.with(2, 1).with(3, 1)),
    })
}

fn recurrence(g: &Graph) -> Option<Value> {
    let (x, hidden) = (g.filled_data(F32, 3..=3), g.range(1..=3));
    let (op, gates) = g.pick(&[("RNN", 1), ("GRU", 3), ("LSTM", 4)]);
    let (direction, ways) = g.pick(&[("forward", 1), ("reverse", 1), ("bidirectional", 2)]);
    let state = sizes![ways, x.shape[1], hidden];
    let inputs = [
        x,
        g.weights(F32, &sizes![ways, gates * hidden, x.last()]),
        g.weights(F32, &sizes![ways, gates * hidden, hidden]),
        g.optional(60, || g.weights(F32, &sizes![ways, 2 * gates * hidden])),
        g.optional(25, || g.drawn(I32, &[x.shape[1]], || g.range(1..=x.shape[0].least()) as f64)),
        g.optional(40, || g.shaped(F32, &state)),
    ];
    let node = g.op(op, &inputs).with("hidden_size", hidden).unless("direction", direction, "forward");
    let node = node.with_if(op == "GRU" && g.coin(), "linear_before_reset", 1);
    let steps = [&x.shape[..1], &state].concat();
    Some(if g.coin() { node.gives(&steps) } else { node.may_omit(0).outputs(&[(F32, &steps), (F32, &state)])[1] })
}

fn grid_sample(g: &Graph) -> Option<Value> {
    let x = g.image(F32, 2);
    let grid = g.drawn(F32, &sizes![x.shape[0], 2, g.extent(), 2], || g.range(-1.2..=1.2));
    let modes = if g.opset < 20 { ["bilinear", "bicubic"] } else { ["linear", "cubic"] };
    let node = g.op("GridSample", &[x, grid]).unless("mode", g.pick(&modes), modes[0]).flag("align_corners", g.coin());
    g.require(x.shape[2..].iter().all(|size| size.least() > 1));
    Some(
        node.unless("padding_mode", g.pick(&["zeros", "border", "reflection"]), "zeros")
            .gives(&[&x.shape[..2], &grid.shape[1..3]].concat()),
    )
}

fn loss(g: &Graph) -> Option<Value> {
    let x = g.filled_data(F32, 2..=3);
    let targets = g.drawn(I64, &[&x.shape[..1], &x.shape[2..]].concat(), || g.range(0..=x.shape[1].least() - 1) as f64);
    let (op, reduction) =
        (g.pick(&["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"]), g.pick(&["none", "sum", "mean"]));
    let weights = g.coin().then(|| g.positive(F32, &x.shape[1..2]));
    let node =
        g.op(op, &[x, targets].into_iter().chain(weights).collect::<Vec<_>>()).unless("reduction", reduction, "mean");
    g.require(g.opset >= 13);
    Some(node.gives(if reduction == "none" { &targets.shape } else { &[] }))
}
