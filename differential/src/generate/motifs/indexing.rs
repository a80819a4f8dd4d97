//! Plain operators that pick, place and repeat elements.

use graphwright::tensor::Tensor;

use super::prelude::*;
use crate::generate::sources::filled;

pub const MOTIFS: &[Motif] = &[
    |g| Some(padded(g, g.data_for("Pad", 1..=4))),
    |g| Some(tiled(g, g.data_for("Tile", 1..=3))),
    gather,
    gather_elements,
    gather_nd,
    scatter_elements,
    scatter_nd,
    top_k,
    one_hot,
    triangle,
    depth_and_space,
    uneven_split,
    compress,
    reverse_sequence,
    range,
    eye,
    crop_or_pad,
    columns_to_image,
];

pub fn padded(g: &Graph, x: Value) -> Value {
    let mode = g.pick(&["constant", "constant", "edge", "reflect", "wrap"][..if g.opset < 19 { 4 } else { 5 }]);
    g.require(x.is_filled());
    let amounts = |size: &Size| {
        let (least, most) = match mode {
            "constant" => (if size.least() > 2 { -1 } else { 0 }, 2),
            "reflect" => (0, (size.least() - 1).clamp(0, 2)),
            _ => (0, size.least().clamp(0, 2)),
        };
        if g.coin() { [0, 0] } else { [g.range(least..=most), g.range(least..=most)] }
    };
    g.pad(x, &x.shape.iter().map(amounts).collect::<Vec<_>>(), mode, g.pick(&[0.0, 1.0]))
}

pub fn tiled(g: &Graph, x: Value) -> Value {
    let repeats: Vec<i64> = (0..x.rank()).map(|_| if g.percent(2) { 0 } else { g.range(1..=2) }).collect();
    let shape: Vec<Size> = x.shape.iter().zip(&repeats).map(|(&size, &times)| size * times).collect();
    g.op("Tile", &[x, g.ints(&repeats)]).gives(&shape)
}

fn index_type(g: &Graph) -> DType {
    g.pick(&[I64, I64, I32])
}

fn gather(g: &Graph) -> Option<Value> {
    let x = g.data_for("Gather", 1..=3);
    let axis = g.axis_of(x)?;
    Some(g.gather(x, axis, g.indices(index_type(g), &g.shape(0..=2), x.shape[axis])))
}

fn gather_elements(g: &Graph) -> Option<Value> {
    let x = g.filled_data(g.dtype_for("GatherElements"), 1..=3);
    let axis = g.axis_of(x)?;
    let shape = if g.percent(25) { x.shape.with(0, 1) } else { x.shape }.with(axis, g.size());
    let node = g.op("GatherElements", &[x, g.indices(index_type(g), &shape, x.shape[axis])]);
    Some(node.unless("axis", g.axis(axis, x.rank()), 0).gives(&shape))
}

fn gather_nd(g: &Graph) -> Option<Value> {
    let x = g.filled_data(g.dtype_for("GatherND"), 1..=4);
    let batch = g.range(0..=1.min(x.rank() - 1));
    let depth = g.range(1..=x.rank() - batch);
    let shortest = x.shape[batch..batch + depth].iter().map(|size| size.least()).min()?;
    let leading = [&x.shape[..batch], &g.shape(0..=1)].concat();
    let indices = g.indices(I64, &[&leading[..], &sizes![depth as i64]].concat(), shortest.into());
    Some(
        g.op("GatherND", &[x, indices])
            .since(12, "batch_dims", batch, 0)
            .gives(&[&leading, &x.shape[batch + depth..]].concat()),
    )
}

fn reduction(g: &Graph, x: Value) -> &'static str {
    let known = match g.opset {
        _ if ![F32, F64, I32, I64].contains(&x.dtype) || g.has_specials => 1,
        ..=15 => 1,
        16..=17 => 3,
        _ => 5,
    };
    g.pick(&["none", "add", "mul", "max", "min"][..known])
}

/// Each position is written once at most, since ONNX leaves the order of writes open.
fn scatter_elements(g: &Graph) -> Option<Value> {
    let op = if g.opset < 11 { "Scatter" } else { "ScatterElements" };
    let x = g.filled_data(g.dtype_for(op), 1..=3);
    let axis = g.axis_of(x)?;
    let shape = x.shape.with(axis, 1);
    let node = g.op(op, &[x, g.indices(index_type(g), &shape, x.shape[axis]), g.shaped(x.dtype, &shape)]);
    Some(node.unless("axis", g.axis(axis, x.rank()), 0).since(16, "reduction", reduction(g, x), "none").alike())
}

fn scatter_nd(g: &Graph) -> Option<Value> {
    let x = g.filled_data(g.dtype_for("ScatterND"), 1..=3);
    let rows = g.shuffled(0..x.shape[0].least());
    let written = g.range(1..=rows.len());
    let indices = g.constant(Tensor::new(&[written, 1], rows[..written].to_vec()).ok()?);
    let node = g.op("ScatterND", &[x, indices, g.shaped(x.dtype, &x.shape.with(0, written as i64))]);
    Some(node.since(16, "reduction", reduction(g, x), "none").alike())
}

fn top_k(g: &Graph) -> Option<Value> {
    let x = g.exact_data(g.dtype_for("TopK"), 1..=3);
    let axis = g.axis_of(x).filter(|_| x.is_filled())?;
    let k = g.range(1..=x.shape[axis].least());
    let node = if g.opset < 10 { g.op("TopK", &[x]).with("k", k) } else { g.op("TopK", &[x, g.ints(&[k])]) };
    let (node, shape) = (node.unless("axis", g.axis(axis, x.rank()), -1), x.shape.with(axis, k));
    Some(node.since(11, "largest", g.pick(&[0, 1, 1]), 1).outputs(&[(x.dtype, &shape), (I64, &shape)])[0])
}

fn one_hot(g: &Graph) -> Option<Value> {
    let (depth, dtype) = (g.range(1..=4), g.pick(&[F32, I64]));
    let indices = g.indices(I64, &g.shape(1..=2), depth.into());
    let (mut shape, axis) = (indices.shape.to_vec(), g.range(0..=indices.rank()));
    shape.insert(axis, depth.into());
    let node = g.op("OneHot", &[indices, g.scalar(I64, depth as f64), g.vector(dtype, &[g.pick(&[0.0, -1.0]), 2.0])]);
    Some(node.unless("axis", g.axis(axis, shape.len()), -1).typed(dtype, &shape))
}

fn triangle(g: &Graph) -> Option<Value> {
    let diagonal = g.optional(60, || g.scalar(I64, g.range(-3..=3).into()));
    Some(g.op("Trilu", &[g.data_for("Trilu", 2..=3), diagonal]).unless("upper", g.range(0..=1), 1).alike())
}

fn depth_and_space(g: &Graph) -> Option<Value> {
    let [batch, channels, height] = [g.size(), g.range(1..=2).into(), g.extent()];
    let (deep, wide) = (sizes![batch, channels * 4, height, 2], sizes![batch, channels, height * 2, 4]);
    Some(if g.coin() {
        g.op("SpaceToDepth", &[g.shaped(g.float, &wide)]).with("blocksize", 2).gives(&deep)
    } else {
        let node = g.op("DepthToSpace", &[g.shaped(g.float, &deep)]).with("blocksize", 2);
        node.since(11, "mode", g.pick(&["DCR", "CRD"]), "DCR").gives(&wide)
    })
}

/// Halves of an axis of any size. From opset 18 on, the second may be the shorter.
fn uneven_split(g: &Graph) -> Option<Value> {
    let x = g.data_for("Split", 1..=3);
    let axis = g.any(
        (0..x.rank()).filter(|&axis| x.shape[axis].least() > 1 && (g.opset >= 18 || x.shape[axis].is_multiple_of(2))),
    )?;
    let [first, second] = [1, 0].map(|odd| x.shape.with(axis, x.shape[axis].map(|length| (length + odd) / 2)));
    let node = g.op("Split", &[x]).unless("axis", g.axis(axis, x.rank()), 0).with_if(g.opset >= 18, "num_outputs", 2);
    Some(node.outputs(&[(x.dtype, &first), (x.dtype, &second)])[1])
}

/// Operators whose shape depends on the data.
fn compress(g: &Graph) -> Option<Value> {
    let x = g.filled_data(g.dtype_for("Compress"), 1..=3);
    let axis = g.axis_of(x)?;
    let kept = x.shape[axis].map(|length| g.range(1..=length));
    let flags = [0, 1].map(|run| {
        let order = g.shuffled(0..x.shape[axis].0[run]);
        filled(Bool, &[x.shape[axis]], run, |index| f64::from(order[index] < kept.0[run]))
    });
    let is_constant = x.shape[axis].fixed().is_some() && kept.fixed().is_some();
    let flags = if is_constant { g.constant(flags[0].clone()) } else { g.fed(flags) };
    Some(match g.coin() {
        true => g.op("Compress", &[x, flags]).with("axis", g.axis(axis, x.rank())).gives(&x.shape.with(axis, kept)),
        false => g.op("NonZero", &[flags]).typed(I64, &sizes![1, kept]),
    })
}

fn reverse_sequence(g: &Graph) -> Option<Value> {
    let (x, time) = (g.filled_data(g.dtype_for("ReverseSequence"), 2..=3), g.range(0..=1));
    let lengths = g.drawn(I64, &[x.shape[1 - time]], || g.range(1..=x.shape[time].least()) as f64);
    Some(g.op("ReverseSequence", &[x, lengths]).unless("time_axis", time, 0).unless("batch_axis", 1 - time, 1).alike())
}

fn range(g: &Graph) -> Option<Value> {
    let dtype = g.pick(&[F32, F64, I32, I64]);
    let step = g.pick(&[1.0, 2.0, -1.0, -3.0]) * if dtype.is_float() { 0.25 } else { 1.0 };
    let (start, end): (f64, f64) = (g.range(-2..=2).into(), g.range(-4..=4).into());
    let length = ((end - start) / step).ceil() as i64;
    g.require(length > 0 || g.miss());
    Some(g.op("Range", &[start, end, step].map(|number| g.scalar(dtype, number))).gives(&sizes![length.max(0)]))
}

fn eye(g: &Graph) -> Option<Value> {
    let (x, dtype) = (g.data_for("EyeLike", 2..=2), g.pick(&[F32, I64]));
    Some(g.op("EyeLike", &[x]).with("dtype", dtype.code()).unless("k", g.range(-1..=2), 0).typed(dtype, &x.shape))
}

fn crop_or_pad(g: &Graph) -> Option<Value> {
    let x = g.filled_data(g.float, 1..=3);
    let (axis, length) = (g.axis_of(x)?, g.range(1..=5));
    let node = g.op("CenterCropPad", &[x, g.ints(&[length])]).with("axes", [g.axis(axis, x.rank())]);
    Some(node.gives(&x.shape.with(axis, length)))
}

fn columns_to_image(g: &Graph) -> Option<Value> {
    let (batch, channels, stride) = (g.extent(), g.range(1..=2), g.range(1..=2));
    let columns = g.shaped(F32, &sizes![batch, channels * 4, if stride == 1 { 6 } else { 2 }]);
    let node = g.op("Col2Im", &[columns, g.ints(&[3, 4]), g.ints(&[2, 2])]).unless("strides", [stride; 2], [1; 2]);
    Some(node.gives(&sizes![batch, channels, 3, 4]))
}
