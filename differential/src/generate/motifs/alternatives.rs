//! What has another form for tuning to choose, and the other families seldom write.

use super::prelude::*;
use crate::generate::spell::Window;

pub const MOTIFS: &[Motif] =
    &[tower, tower, signal_chain, column, spectrum, spectrum, feed_forward, short_sum, affine, quantized_scores];

/// Convolutions that Winograd's tiles can take, with a residual sum between them.
fn tower(g: &Graph) -> Option<Value> {
    let x = g.image(F32, g.spatial_rank().min(2));
    let layer = |x: Value| {
        let kernel: Vec<i64> = (2..x.rank()).map(|_| g.pick(&[3, 3, 3, 1, 5])).collect();
        let mut window = Window::centred(&kernel);
        window.pads.iter_mut().for_each(|pad| *pad += i64::from(g.percent(10)));
        g.conv_with(x, &window, 4, 1)
    };
    let first = g.activation(layer(x));
    let second = layer(first);
    Some(if second.shape[..] == first.shape[..] { g.add(first, second) } else { second })
}

fn signal_chain(g: &Graph) -> Option<Value> {
    let y = g.activation(g.conv(g.image(F32, 1)));
    let scaled = g.commuted("Mul", y, g.partner(y));
    (scaled.rank() == 3).then(|| g.conv(scaled))
}

fn column(g: &Graph) -> Option<Value> {
    let x = g.input(F32, &sizes![g.extent(), 3, g.extent() + 2, g.mostly(1, &[2])]);
    Some(g.conv_with(x, &Window::centred(&[3, 1]), 2, 1))
}

fn spectrum(g: &Graph) -> Option<Value> {
    g.require(g.opset >= 17);
    let (batch, frame, is_onesided, parts) = (g.extent(), g.pick(&[4, 8, 16]), g.coin(), g.mostly(1, &[2]));
    g.require(!is_onesided || parts == 1);
    let bins = if is_onesided { frame / 2 + 1 } else { frame };
    if g.coin() {
        let x = g.input(F32, &sizes![batch, g.mostly(frame, &[frame - 1, frame + 3]), parts]);
        let node = g.op("DFT", &[x, g.scalar(I64, frame as f64)]).with("onesided", i64::from(is_onesided));
        return Some(node.gives(&sizes![batch, bins, 2]));
    }
    let (length, step) = (g.extent() + frame, g.range(1..=3));
    let (x, window) = (g.input(F32, &sizes![batch, length, parts]), g.optional(70, || g.weights(F32, &sizes![frame])));
    let node = g.op("STFT", &[x, g.scalar(I64, step as f64), window, g.scalar(I64, frame as f64)]);
    let frames = length.map(|length| (length - frame) / step + 1);
    Some(node.with("onesided", i64::from(is_onesided)).gives(&sizes![batch, frames, bins, 2]))
}

/// Two products on enough rows to be cut into blocks.
fn feed_forward(g: &Graph) -> Option<Value> {
    let x = g.input(F32, &sizes![g.extent().map(|length| length.min(2)), g.pick(&[257, 515]), 2]);
    let middle = g.hidden(|| g.activation(g.add(g.dense(x, 3), g.weights(F32, &sizes![3]))));
    Some(g.dense(middle, 2))
}

fn short_sum(g: &Graph) -> Option<Value> {
    let x = g.floats(1..=4);
    let x = if g.coin() { x } else { g.binary("Pow", x, g.number(x, 2.0)) };
    Some(g.reduce(g.pick(&["ReduceSum", "ReduceSumSquare"]), x, &[g.axis_of(x)?], g.coin()))
}

fn affine(g: &Graph) -> Option<Value> {
    let x = g.image(F32, 2);
    let channels = x.shape[1].fixed()?;
    let operand = || g.weights(F32, &if g.coin() { sizes![channels, 1, 1].to_vec() } else { sizes![1].to_vec() });
    let shifted = g.commuted("Add", g.hidden(|| g.commuted("Mul", x, operand())), operand());
    Some(g.commuted(g.pick(&["Max", "Min"]), shifted, g.number(shifted, 0.25)))
}

fn quantized_scores(g: &Graph) -> Option<Value> {
    let quantized = g.input(U8, &sizes![g.extent(), 5]);
    let operands = [quantized, g.scalar(F32, 0.03125), g.scalar(U8, 100.0)];
    Some(g.softmax("Softmax", g.op("DequantizeLinear", &operands).typed(F32, &quantized.shape), 1))
}
