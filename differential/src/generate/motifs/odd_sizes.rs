//! Sizes that are not what their names, or the plain formulas, would make them.

use graphwright::tensor::Tensor;

use super::prelude::*;
use crate::generate::sources::filled;
use crate::generate::spell::Window;

pub const MOTIFS: &[Motif] = &[loose_names, loose_names, empty_reshape, wrapped_size, wide_window, rounded_size];

/// An input with one name for axes of different sizes.
fn loose_names(g: &Graph) -> Option<Value> {
    let shape = g.shuffled([g.extent(), g.extent() + 1, Size([2, 5])]);
    let tensors = [0, 1].map(|run| filled(g.float, &shape, run, |_| g.element(g.float, false, 0)));
    let (placeholder, fixed) = (g.coin().then(|| g.pick(&["None", "\"?\"", "\"*\"", "\"-1\""])), g.range(0..=3));
    let x = g.offer(g.fed_as(tensors, |x| {
        let name = placeholder.map_or(format!("{x}_side"), str::to_owned);
        let spell = |(axis, size): (usize, &Size)| size.fixed().filter(|_| axis == fixed).map(|n| n.to_string());
        let sizes: Vec<String> = shape.iter().enumerate().map(|size| spell(size).unwrap_or(name.clone())).collect();
        format!("{}[{}] {x}", x.dtype, sizes.join(", "))
    }));
    let order = g.shuffled(0..3);
    let turned: Vec<Size> = order.iter().map(|&axis| shape[axis]).collect();
    let lengths = || order.iter().map(|&axis| g.length(x, axis)).collect::<Vec<_>>();
    Some(match g.range(0..=3) {
        0 => g.binary(g.pick(&["Sub", "Div", "Equal", "Max"]), g.length(x, order[0]), g.length(x, order[1])),
        1 => g.op("Reshape", &[x, g.concat(&lengths(), 0)]).gives(&turned),
        2 => g.reshape(g.transpose(x, &order), &shape),
        _ => g.shape_of(g.activation(g.transpose(x, &order))),
    })
}

/// A computed 0 in a target copies the input's size.
fn empty_reshape(g: &Graph) -> Option<Value> {
    let (batch, length, width) = (g.extent(), g.pick(&[Size([0, 2]), Size([3, 0])]), g.pick(&[2, 4]));
    let x = g.input(g.float, &sizes![batch, length, width]);
    let (rows, wanted) = match g.coin() {
        true => (g.commuted("Mul", g.length(x, 0), g.length(x, 1)), batch * length),
        false => (g.length(x, 1), length),
    };
    let height = wanted.zip(batch, |wanted, batch| if wanted == 0 { batch } else { wanted });
    let shape = [height, count(&x.shape).zip(height, |count, height| count / height)];
    let flat = g.op("Reshape", &[x, g.hidden(|| g.concat(&[rows, g.ints(&[-1])], 0))]).gives(&shape);
    Some(match g.range(0..=2) {
        0 => g.shape_of(flat),
        1 => g.reduce("ReduceSum", flat, &[1], g.coin()),
        _ => g.unsqueeze(g.activation(flat), &[g.range(0..=2)]),
    })
}

/// Arithmetic on a size that leaves the range of its type.
fn wrapped_size(g: &Graph) -> Option<Value> {
    let x = g.data_for("Shape", 1..=4);
    let axis = g.axis_of(x)?;
    let (dtype, large) =
        g.pick(&[(I32, (1 << 30) + 7), (I32, i32::MAX.into()), (I64, 1i64 << 62), (I8, 100), (U8, 200)]);
    let wide = g.hidden(|| {
        let (size, large) = (g.cast(g.length(x, axis), dtype), g.vector(dtype, &[large as f64]));
        let result = match g.range(0..=4) {
            0 => g.binary("Div", g.commuted("Mul", size, large), large),
            1 => g.binary("Less", g.commuted(g.pick(&["Add", "Mul"]), size, large), g.vector(dtype, &[1.0])),
            2 => g.binary("Max", g.commuted("Mul", size, large), size),
            3 => g.binary("Sub", size, g.vector(dtype, &[3.0])),
            _ => g.cast(g.commuted("Mul", g.length(x, axis), g.constant(Tensor::vector([(1i64 << 31) + 100]))), dtype),
        };
        g.cast(result, I64)
    });
    Some(g.binary("Mod", wide, g.scalar(I64, 7.0)))
}

/// ONNX Runtime rounds the number of positions toward zero, so a window that overhangs a little has one.
fn wide_window(g: &Graph) -> Option<Value> {
    let (taps, stride) = (g.range(3..=4), g.range(2..=3));
    let length = g.pick(&[Size([taps - 1; 2]), Size([taps - 1, 6]), Size([5, taps - stride + 1])]);
    let x = g.input(g.float, &sizes![1, g.range(1..=2), length]);
    let pool = |op, taps: i64| {
        let shape = x.shape.with(2, length.map(|length| (length - taps) / stride + 1));
        g.op(op, &[x]).with("kernel_shape", [taps]).with("strides", [stride]).gives(&shape)
    };
    let wide = pool(g.pick(&["MaxPool", "MaxPool", "AveragePool"]), taps);
    Some(match g.coin() {
        true => g.binary("Sub", g.shape_of(pool("MaxPool", 1)), g.shape_of(wide)),
        false => g.reshape(wide, &[count(&wide.shape)]),
    })
}

/// A size that ONNX's own inference rounds otherwise than a runtime, ahead of a Reshape that hides it from that.
fn rounded_size(g: &Graph) -> Option<Value> {
    let y = if g.coin() {
        let x = g.input(g.float, &sizes![g.extent(), 1, g.pick(&[3, 5]), g.pick(&[Size([5, 5]), Size([3, 4])])]);
        let window = Window { strides: vec![2; 2], rounds_up: true, ..Window::centred(&[2, 2]) };
        let node = g.op(g.pick(&["MaxPool", "AveragePool"]), &[x]).with("kernel_shape", &window.kernel);
        window.describe(node, 19).since(10, "ceil_mode", 1, 0).gives(&window.output(x, Size::ONE))
    } else {
        let (x, scale) = (g.input(F32, &sizes![g.extent(), 1, 1, g.pick(&[10, 20])]), g.pick(&[0.7f32, 0.9, 0.3, 1.3]));
        let node = g.op("Resize", &[x, Value::ABSENT, g.vector(F32, &[1.0, 1.0, 1.0, scale.into()])]);
        g.require(g.opset >= 13);
        node.with("mode", "linear").gives(&x.shape.with(3, x.last().map(|length| (length as f32 * scale) as i64)))
    };
    let y = if g.coin() { g.activation(y) } else { y };
    let target = g.hidden(|| g.concat(&[g.length(y, 0), g.ints(&[-1])], 0));
    Some(g.dense(g.op("Reshape", &[y, target]).gives(&[y.shape[0], count(&y.shape[1..])]), 2))
}
