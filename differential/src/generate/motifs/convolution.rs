//! Convolutions, what fuses into them, and what runs between them in the blocked layout.

use super::linear::scaled_or_shifted;
use super::prelude::*;
use crate::generate::sources::filled;
use crate::generate::spell::Window;

pub const MOTIFS: &[Motif] =
    &[padded_window, summed_convs, residual, network, network, infinite_pixel, pool, transposed_conv, resize];

fn padded_window(g: &Graph) -> Option<Value> {
    let x = g.image(g.float, g.spatial_rank());
    let amount = |axis: usize| if axis < 2 { i64::from(g.percent(2)) } else { g.mostly(g.range(0..=1), &[2, -1]) };
    let amounts: Vec<[i64; 2]> = (0..x.rank()).map(|axis| [amount(axis), amount(axis)]).collect();
    g.require(
        x.is_filled() && x.shape.iter().zip(&amounts).all(|(size, [a, b])| size.least() + a.min(&0) + b.min(&0) > 0),
    );
    let padded = g.pad(x, &amounts, g.mostly("constant", &["edge"]), g.mostly(0.0, &[1.0, -0.0]));
    Some(if g.coin() { g.conv(padded) } else { g.pool(g.mostly("AveragePool", &["MaxPool"]), padded) })
}

fn summed_convs(g: &Graph) -> Option<Value> {
    let x = g.image(g.float, g.spatial_rank());
    let ((group, outputs), rank, stride) = (g.grouping(x), x.rank() - 2, g.pick(&[1, 1, 2]));
    let branch = |kernel: Vec<i64>| {
        let mut window = Window { strides: vec![stride; rank], ..Window::centred(&kernel) };
        match g.range(0..=9) {
            0 => (window.dilations[0], window.pads[0], window.pads[rank]) = (2, kernel[0] - 1, kernel[0] - 1),
            1 => (window.pads[0], window.pads[rank]) = (kernel[0] - 1, 0),
            _ => {}
        }
        g.conv_with(x, &window, outputs, g.mostly(group, &[1]))
    };
    let small = || branch((0..rank).map(|_| g.pick(&[1, 1, 3])).collect());
    let mut addends = vec![branch(vec![g.pick(&[3, 3, 5]); rank]), small()];
    match g.range(0..=3) {
        0 => addends.push(small()),
        1 => addends.push(g.mostly(g.partner(addends[0]), &addends)),
        _ => {}
    }
    let addends = g.shuffled(addends);
    if g.percent(25) {
        Some(g.elementwise("Sum", &addends))
    } else {
        addends.into_iter().reduce(|sum, addend| g.commuted("Add", sum, addend))
    }
}

fn residual(g: &Graph) -> Option<Value> {
    let mut y = g.conv(g.image(g.float, g.spatial_rank()));
    for _ in 0..g.range(1..=2) {
        y = if g.coin() {
            g.activation(y)
        } else {
            g.add(y, if g.percent(75) { g.shaped(y.dtype, &y.shape) } else { g.partner(y) })
        };
    }
    Some(y)
}

/// One layer of a network on images.
fn layer(g: &Graph, x: Value) -> Option<Value> {
    let channels = x.shape[1].fixed().filter(|&channels| channels > 0)?;
    let same = |outputs| g.conv_with(x, &Window::centred(&[g.pick(&[1, 3]); 2]), outputs, 1);
    Some(match g.range(0..=13) {
        0..=1 => g.conv(x),
        2..=3 => g.activation(x),
        4 => g.add(x, same(channels)),
        5 => g.pool(g.pick(&["MaxPool", "AveragePool"]), x),
        6 => global_pool(g, x),
        7 => g.commuted(g.pick(&["Mul", "Add", "Sub"]), x, g.unary("Sigmoid", global_pool(g, x))),
        8 => scaled_or_shifted(g, g.activation(x), 1),
        9 => g.concat(&g.shuffled([x, same(g.pick(&[8, 16, 4]))]), g.mostly(1, &[2])),
        10 if channels % 2 == 0 => g.split(x, 1, &[channels / 2; 2])[g.range(0..=1)],
        11 => resized(g, x)?,
        // These turn the zeros that pad the last block into infinities.
        12 => g.unary(g.pick(&["Log", "Reciprocal", "Sqrt"]), g.plus(g.unary("Abs", x), 1.0)),
        _ => g.commuted(g.pick(&["Mul", "Max", "Sub"]), x, g.partner(x)),
    })
}

fn global_pool(g: &Graph, x: Value) -> Value {
    match g.coin() {
        true => g.op(g.pick(&["GlobalAveragePool", "GlobalMaxPool"]), &[x]).gives(&x.shape.with(2, 1).with(3, 1)),
        false => g.reduce(g.pick(&["ReduceMean", "ReduceMax"]), x, &g.shuffled([2, 3]), true),
    }
}

fn network(g: &Graph) -> Option<Value> {
    let shape = sizes![g.extent().map(|length| length.min(2)), g.extent(), g.extent(), g.pick(&[3, 4, 8, 16, 32])];
    let x = if g.percent(25) { g.transpose(g.input(g.float, &shape), &[0, 3, 1, 2]) } else { g.image(g.float, 2) };
    let mut y = g.conv_with(x, &Window::random(g, 2), g.pick(&[4, 6, 8, 16, 16, 32]), 1);
    for _ in 0..g.range(1..=5) {
        y = g.attempt(|| layer(g, y).filter(|next| next.rank() == 4 && next.is_filled())).unwrap_or(y);
    }
    Some(match g.range(0..=5) {
        0 => g.transpose(y, &[0, 2, 3, 1]),
        1 => g.flatten(global_pool(g, y), 1),
        2..=3 => g.conv(y),
        _ => y,
    })
}

/// An infinity that an activation tames. Times the zeros that pad a block of channels, it would give NaN.
fn infinite_pixel(g: &Graph) -> Option<Value> {
    let shape = sizes![1, g.pick(&[3, 8, 12, 16]), 3, g.extent() + 1];
    let (at, infinity) = (g.range(0..=17), g.pick(&[f64::INFINITY, f64::NEG_INFINITY]));
    let element = |index| if index == at { infinity } else { g.range(-2.0..=2.0) };
    let x = g.fed([0, 1].map(|run| filled(F32, &shape, run, element)));
    let layer = |x, outputs| g.conv_with(x, &Window::centred(&[g.pick(&[1, 1, 3]); 2]), outputs, 1);
    let tamed = g.hidden(|| g.unary(g.pick(&["Tanh", "Sigmoid", "Erf"]), layer(x, g.pick(&[4, 12, 20]))));
    Some(layer(tamed, g.pick(&[8, 12, 16])))
}

fn pool(g: &Graph) -> Option<Value> {
    let op = g.pick(&["MaxPool", "AveragePool", "AveragePool", "LpPool"]);
    Some(g.pool(op, g.image(g.dtype_for(op), g.spatial_rank())))
}

fn transposed_conv(g: &Graph) -> Option<Value> {
    Some(g.conv_transpose(g.image(g.float, g.spatial_rank())))
}

fn resize(g: &Graph) -> Option<Value> {
    resized(g, g.image(g.float, 2))
}

/// Resize, or Upsample before it, on the last two of four axes.
fn resized(g: &Graph, x: Value) -> Option<Value> {
    let choices: &[f64] =
        if g.opset < 10 { &[1.0, 2.0, 2.0, 3.0, 1.5] } else { &[1.0, 2.0, 2.0, 2.0, 3.0, 1.5, 0.5, 0.75, 2.25] };
    let scales = [1.0, 1.0, g.pick(choices), g.pick(choices)];
    let shape: Vec<Size> =
        x.shape.iter().zip(scales).map(|(size, scale)| size.map(|length| (length as f64 * scale) as i64)).collect();
    g.require(count(&shape).least() > 0);
    let mode = g.pick(&["nearest", "nearest", "linear", "linear", "cubic"][..if g.opset < 11 { 4 } else { 5 }]);
    let node = match g.opset {
        ..=8 => g.op("Upsample", &[x]).with("scales", scales),
        9 => g.op("Upsample", &[x, g.vector(F32, &scales)]),
        10 => g.op("Resize", &[x, g.vector(F32, &scales)]),
        _ => {
            let first = if g.opset >= 18 && g.percent(30) { 2 } else { 0 };
            let unused = || g.optional(if g.opset < 13 { 100 } else { 0 }, || g.vector(F32, &[]));
            let node = match g.coin() {
                true => g.op("Resize", &[x, unused(), g.vector(F32, &scales[first..])]),
                false => g.op("Resize", &[x, unused(), unused(), g.sizes(&shape[first..])]),
            };
            let transformation = g.pick(&[
                "half_pixel",
                "half_pixel",
                "asymmetric",
                "asymmetric",
                "align_corners",
                "pytorch_half_pixel",
            ]);
            let rounding = g.pick(&["round_prefer_floor", "round_prefer_ceil", "floor", "floor", "ceil"]);
            node.with_if(first > 0, "axes", [2, 3])
                .unless("coordinate_transformation_mode", transformation, "half_pixel")
                .unless("nearest_mode", rounding, "round_prefer_floor")
                .with_if(mode == "cubic" && g.coin(), "cubic_coeff_a", -0.5)
                .with_if(mode == "cubic" && g.coin(), "exclude_outside", 1)
                .with_if(mode != "nearest" && g.opset >= 18 && g.percent(15), "antialias", 1)
        }
    };
    Some(node.unless("mode", mode, "nearest").gives(&shape))
}
