//! Work that need not be done: rows that nothing reads, layers that multiply into one, and states of zeros.

use super::linear::{factor, scaled_or_shifted};
use super::prelude::*;
use super::shapes::reshaped;
use crate::generate::spell::{Cut, Window};

pub const MOTIFS: &[Motif] = &[
    unread_rows,
    unread_rows,
    last_layer,
    chained_products,
    adapter,
    chained_convs,
    scaled_input,
    scale_shift_chain,
    channel_order,
    zero_state,
];

/// A few positions along an axis, mostly the first or the last.
fn selected(g: &Graph, y: Value, axis: usize) -> Value {
    match g.range(0..=5) {
        0 => g.slice(y, &[Cut::new(axis, 0, 1)]),
        1 => g.slice(y, &[Cut::new(axis, -1, i64::MAX)]),
        2 => g.slice(y, &[Cut::new(axis, g.range(-3..=2), g.range(-1..=3))]),
        3 => g.gather(y, axis, g.indices(I64, &sizes![g.range(1..=2)], y.shape[axis])),
        _ => g.gather(y, axis, g.indices(g.pick(&[I64, I32]), &[], y.shape[axis])),
    }
}

/// Operators that mostly treat the rows alike, some on values that others read too.
fn unread_rows(g: &Graph) -> Option<Value> {
    let x = g.input(g.float, &sizes![g.size(), g.extent() + g.pick(&[0, 8, 40]), g.pick(&[2, 6, 24])]);
    let step = |y: Value| {
        Some(match g.range(0..=9) {
            0..=1 => g.dense(y, g.pick(&[2, 6, 24])),
            2 => g.activation(y),
            3 => g.add(y, g.partner(y)),
            4 => g.commuted("Mul", y, g.activation(y)),
            5 => g.layer_norm(y, g.mostly(y.rank() - 1, &[0])),
            6 => g.softmax("Softmax", y, g.axis_of(y)?),
            7 => g.transpose(y, &g.shuffled(0..y.rank())),
            8 => Some(reshaped(g, y)).filter(|y| y.rank() > 0)?,
            _ => g.binary("Sub", y, g.reduce("ReduceMean", y, &[g.axis_of(y)?], true)),
        })
    };
    let chain = || (0..g.range(1..=4)).try_fold(x, |y, _| step(y));
    let y = if g.miss() { chain() } else { g.hidden(chain) }?;
    Some(selected(g, y, if g.coin() && y.rank() > 1 { 1 } else { g.axis_of(y)? }))
}

/// Attention and a residual, of which one token is read.
fn last_layer(g: &Graph) -> Option<Value> {
    let (batch, tokens) = (g.extent(), g.extent() + 24);
    let x = g.input(g.float, &sizes![batch, tokens, 16]);
    let y = g.hidden(|| {
        let heads = |perm: &[usize]| g.transpose(g.reshape(g.dense(x, 16), &sizes![batch, tokens, 2, 8]), perm);
        let scores = g.times(g.matmul(heads(&[0, 2, 1, 3]), heads(&[0, 2, 3, 1])), 0.125);
        let mask = g.input(g.float, &sizes![batch, 1, g.pick(&[tokens, Size::ONE]), tokens]);
        let mixed = g.matmul(g.softmax("Softmax", g.add(scores, mask), 3), heads(&[0, 2, 1, 3]));
        g.add(x, g.dense(g.reshape(g.transpose(mixed, &[0, 2, 1, 3]), &x.shape), 16))
    });
    Some(selected(g, y, g.mostly(1, &[0, 2])))
}

fn layer(g: &Graph, x: Value, width: i64) -> Value {
    let y = if x.rank() == 2 && g.coin() { g.gemm_layer(x, width, false) } else { g.dense(x, width) };
    if g.percent(30) { g.times(y, factor(g)) } else { y }
}

fn chained_products(g: &Graph) -> Option<Value> {
    let x = g.floats(1..=3);
    let inner = || layer(g, x, g.range(1..=8));
    Some(layer(g, if g.miss() { inner() } else { g.hidden(inner) }, g.range(1..=4)))
}

fn adapter(g: &Graph) -> Option<Value> {
    let (x, width) = (g.floats(1..=3), g.range(1..=5));
    let [base, low_rank] = g.hidden(|| {
        let inner = if g.percent(70) { layer(g, x, g.range(1..=2)) } else { x };
        [layer(g, x, width), layer(g, inner, g.mostly(width, &[1]))]
    });
    Some(g.commuted("Add", base, low_rank))
}

fn chained_convs(g: &Graph) -> Option<Value> {
    let rank = g.spatial_rank();
    let windows = g.shuffled([Window::centred(&vec![1; rank]), Window::random(g, rank)]);
    let between = g.hidden(|| g.conv_with(g.image(g.float, rank), &windows[0], g.range(1..=8), 1));
    Some(g.conv_with(between, &windows[1], g.range(1..=4), 1))
}

fn scaled_input(g: &Graph) -> Option<Value> {
    let x = g.activation(g.image(g.float, g.spatial_rank()));
    let scaled = g.hidden(|| (0..g.range(1..=2)).fold(x, |x, _| scaled_or_shifted(g, x, 1)));
    (scaled.rank() == x.rank()).then(|| g.conv(scaled))
}

fn scale_shift_chain(g: &Graph) -> Option<Value> {
    let x = g.activation(g.image(g.float, g.spatial_rank()));
    let chain = || (0..g.range(1..=3)).fold(x, |x, _| scaled_or_shifted(g, x, 1));
    Some(scaled_or_shifted(g, if g.miss() { chain() } else { g.hidden(chain) }, 1))
}

fn channel_order(g: &Graph) -> Option<Value> {
    let x = g.image(g.float, g.spatial_rank());
    let channels = x.shape[1].fixed()?;
    let order = if g.miss() { g.numbers(channels as usize, -channels..=channels - 1) } else { g.shuffled(0..channels) };
    Some(g.conv(g.hidden(|| g.gather(x, 1, g.ints(&order)))))
}

fn zero_state(g: &Graph) -> Option<Value> {
    let (x, hidden) = (g.input(F32, &sizes![g.extent(), g.extent(), 3]), g.range(1..=3));
    let ((op, gates), ways) = (g.pick(&[("RNN", 1), ("GRU", 3), ("LSTM", 4)]), g.range(1..=2));
    g.require(!g.has_specials);
    let state = || {
        let one_way = || g.expand(g.scalar(F32, g.mostly(0.0, &[0.5])), &sizes![1, x.shape[1], hidden]);
        g.hidden(|| g.concat(&(0..ways).map(|_| one_way()).collect::<Vec<_>>(), 0))
    };
    let mut inputs = vec![x, g.weights(F32, &sizes![ways, gates * hidden, 3])];
    inputs.push(g.weights(F32, &sizes![ways, gates * hidden, hidden]));
    inputs.push(g.optional(60, || g.weights(F32, &sizes![ways, 2 * gates * hidden])));
    inputs.push(g.optional(25, || g.drawn(I32, &[x.shape[1]], || g.range(1..=x.shape[0].least()) as f64)));
    inputs.extend((0..if op == "LSTM" { 2 } else { 1 }).map(|_| state()));
    let node = g.op(op, &inputs).with("hidden_size", hidden).with_if(ways == 2, "direction", "bidirectional");
    Some(node.gives(&sizes![x.shape[0], ways, x.shape[1], hidden]))
}
