//! Slices, Concats, Splits and copies that cancel or merge.

use super::prelude::*;
use crate::generate::sources::filled;
use crate::generate::spell::Cut;
use crate::generate::text;

pub const MOTIFS: &[Motif] = &[
    slices,
    slices,
    nested_concats,
    rejoined_split,
    slice_of_concat,
    covering_pieces,
    unit_gather,
    space_to_depth,
    expanded_operand,
    filled_operand,
    filled_operand,
    full_scatter,
    full_scatter,
];

/// Any range of an axis, with bounds that count from either end or lie beyond it.
pub fn cut(g: &Graph, x: Value, axis: usize) -> Cut {
    let step = if g.opset >= 10 { g.pick(&[1, 1, 1, 2, 3, -1, -1, -2]) } else { 1 };
    let (length, far) = (x.shape[axis].most(), g.pick(&[i64::MAX, i32::MAX.into(), 100]));
    let (low, high) = (g.pick(&[0, 0, 1, -2, -length, -far]), g.pick(&[far, far, length, -1, 2]));
    let (start, end) = if step > 0 { (low, high) } else { (high, g.pick(&[low, -far - 1])) };
    Cut { axis, start, end, step }
}

/// Lengths that add up to `total`.
pub fn partition(g: &Graph, total: i64) -> Vec<i64> {
    let parts = g.range(2..=3);
    if total % parts == 0 && g.coin() {
        return vec![total / parts; parts as usize];
    }
    let inner = if g.miss() { g.numbers(2, 0..=total) } else { g.shuffled(1..total) };
    let mut borders: Vec<i64> = inner.into_iter().take(parts as usize - 1).chain([0, total]).collect();
    borders.sort_unstable();
    borders.windows(2).map(|pair| pair[1] - pair[0]).collect()
}

/// An axis whose size is a number above 1, and that number.
pub fn long_axis(g: &Graph, x: Value) -> Option<(usize, i64)> {
    g.any((0..x.rank()).filter_map(|axis| Some((axis, x.shape[axis].fixed().filter(|&length| length > 1)?))))
}

fn slices(g: &Graph) -> Option<Value> {
    let slice = |x: Value, _| {
        g.slice(x, &g.some_axes(x.rank()).into_iter().take(2).map(|axis| cut(g, x, axis)).collect::<Vec<_>>())
    };
    let y = (0..g.range(1..=3)).fold(g.data_for("Slice", 1..=4), slice);
    // Empty tensors would otherwise be the rule.
    (y.is_filled() || g.percent(10)).then_some(y)
}

/// Something to join with `x` along an axis, which may be empty in one run or in both.
pub fn neighbour(g: &Graph, x: Value, axis: usize) -> Value {
    g.shaped(x.dtype, &x.shape.with(axis, if g.percent(15) { g.pick(&[Size([0, 0]), Size([0, 2])]) } else { g.size() }))
}

fn nested_concats(g: &Graph) -> Option<Value> {
    let x = g.data_for("Concat", 1..=3);
    let axis = g.axis_of(x)?;
    let join = |x: Value, axis| g.concat(&g.shuffled([x, if g.percent(20) { x } else { neighbour(g, x, axis) }]), axis);
    Some(join(join(x, axis), g.mostly(axis, &[0, x.rank() - 1])))
}

fn rejoined_split(g: &Graph) -> Option<Value> {
    let x = g.data_for("Split", 1..=4);
    let (axis, length) = long_axis(g, x)?;
    let mut parts = g.split(x, axis, &partition(g, length));
    match g.range(0..=9) {
        0 => parts.reverse(),
        1 => parts.truncate(2),
        2 => parts.push(parts[0]),
        3 => parts.insert(0, neighbour(g, x, axis)),
        _ => {}
    }
    Some(g.concat(&parts, g.mostly(axis, &[0, x.rank() - 1])))
}

/// A run of an axis of fixed size, by Slice or by Gather.
fn piece(g: &Graph, x: Value, axis: usize, start: i64, end: i64) -> Value {
    let length = x.shape[axis].least();
    let back = if g.opset >= 11 && g.percent(25) { length } else { 0 };
    match g.range(0..=3) {
        0..=1 if end == start + 1 && end <= length => {
            g.gather(x, axis, g.scalar(g.pick(&[I64, I32]), (start - back) as f64))
        }
        2 if end <= length => g.gather(x, axis, g.ints(&(start - back..end - back).collect::<Vec<_>>())),
        _ => g.slice(
            x,
            &[Cut::new(axis, start - back, if end == length { g.pick(&[end, i64::MAX]) } else { end - back })],
        ),
    }
}

fn slice_of_concat(g: &Graph) -> Option<Value> {
    let x = g.data_for("Concat", 1..=3);
    let axis = g.axis_of(x)?;
    let parts = g.shuffled([x, neighbour(g, x, axis), neighbour(g, x, axis)]);
    let (joined, taken) = (g.concat(&parts, axis), g.range(0..=2));
    let start: i64 = parts[..taken].iter().map(|part| part.shape[axis].least()).sum();
    Some(piece(g, joined, axis, start + i64::from(g.miss()), start + parts[taken].shape[axis].least()))
}

fn covering_pieces(g: &Graph) -> Option<Value> {
    let x = g.data_for("Split", 1..=4);
    let (axis, length) = long_axis(g, x)?;
    let mut runs = Vec::new();
    for size in partition(g, length) {
        let start = runs.last().map_or(0, |&(_, end)| end);
        runs.push((start, start + size));
    }
    let take = |(start, end): (i64, i64)| {
        let piece = piece(g, x, axis, g.mostly(start, &[0]), end);
        if g.percent(30) { super::shapes::reshaped(g, piece) } else { piece }
    };
    g.any(g.shuffled(runs).into_iter().map(take))
}

fn unit_gather(g: &Graph) -> Option<Value> {
    let x = g.data_for("Gather", 1..=4);
    let axis = g.any((0..x.rank()).filter(|&axis| x.shape[axis].least() == 1))?;
    Some(g.gather(x, axis, g.indices(I64, &g.mostly(sizes![], &[sizes![1]]), Size::ONE)))
}

fn space_to_depth(g: &Graph) -> Option<Value> {
    let block = g.mostly(2, &[3]);
    let shape = sizes![g.size(), g.extent().map(|length| length.min(3)), g.extent() * block, block];
    let x = g.data_or(g.dtype_for("Slice"), &shape, |x| {
        x.rank() == 4 && x.shape[2..].iter().all(|size| size.is_multiple_of(block))
    });
    let end = g.mostly(i64::MAX, &[x.shape[2].most(), block, i32::MAX.into()]);
    let mut phases: Vec<i64> = if g.coin() { (0..block * block).collect() } else { g.shuffled(0..block * block) };
    phases[0] = g.mostly(phases[0], &phases);
    let take = |&phase: &i64| {
        let cuts = g.shuffled([(2, phase / block), (3, phase % block)].map(|(axis, start)| Cut {
            axis,
            start,
            end,
            step: block,
        }));
        if g.coin() { g.slice(x, &cuts) } else { g.slice(g.slice(x, &cuts[..1]), &cuts[1..]) }
    };
    Some(g.concat(&phases.iter().map(take).collect::<Vec<_>>(), g.mostly(1, &[0, 2])))
}

fn expanded_operand(g: &Graph) -> Option<Value> {
    let op = g.pick(&["Add", "Mul", "Sub", "Max", "Sum", "Mean", "Less", "And", "Where", "PRelu"]);
    let x = g.data_for(op, 1..=4);
    let target = if g.percent(70) { x.shape.to_vec() } else { g.partner_shape(&x.shape) };
    let expanded = g.expand(g.shaped(if op == "Where" { Bool } else { x.dtype }, &g.partner_shape(&x.shape)), &target);
    Some(match op {
        "Where" => g.elementwise(op, &[expanded, g.partner(x), g.partner(x)]),
        "PRelu" => g.op(op, &g.shuffled([x, (expanded.shape == x.shape).then_some(expanded)?])).alike(),
        _ => g.commuted(op, expanded, if g.percent(70) { x } else { g.partner(x) }),
    })
}

/// Data with a dynamic first axis. What depends on fixed sizes alone is folded before other rules see it.
fn dynamic(g: &Graph, dtype: DType) -> Value {
    let shape: Vec<Size> = [Size([3, 2])].into_iter().chain((0..g.range(0..=2)).map(|_| g.extent())).collect();
    g.data_or(dtype, &shape, |x| (1..=3).contains(&x.rank()) && x.is_filled() && x.shape[0].fixed().is_none())
}

fn filled_operand(g: &Graph) -> Option<Value> {
    let x = dynamic(g, g.dtype_for("Add"));
    let shape = if g.percent(70) { x.shape.to_vec() } else { g.partner_shape(&x.shape) };
    let element = text::tensor(&filled(x.dtype, &[Size::ONE], 0, |_| g.pick(&[0.0, 1.0, 3.0])), None);
    let node = g.op("ConstantOfShape", &[g.sizes(&shape)]);
    let fill =
        if x.dtype == F32 && g.percent(20) { node } else { node.with_text("value", &element) }.typed(x.dtype, &shape);
    let op = g.pick(&["Add", "Mul", "Sub", "Min", "Greater", "Equal"]);
    Some(match g.range(0..=5) {
        0 => g.activation(fill),
        1 => g.cast(fill, g.pick(&[F32, F16, I64, Bool])),
        2 => g.commuted(op, fill, g.number(fill, 2.0)),
        _ => g.commuted(op, x, fill),
    })
}

/// `x[:, :] = updates`, as exporters write it.
fn full_scatter(g: &Graph) -> Option<Value> {
    let x = dynamic(g, g.dtype_for("ScatterND"));
    let depth = g.range(1..=x.rank());
    let grid = &x.shape[..depth];
    let coordinate = |axis: usize| {
        let (length, [zero, one, back]) =
            (g.squeeze(g.length(x, axis), &[0]), [0.0, 1.0, -1.0].map(|number| g.scalar(I64, number)));
        let bounds = if g.miss() { [g.binary("Sub", length, one), back, back] } else { [zero, length, one] };
        let upright: Vec<Size> =
            (axis..depth).map(|other| if other == axis { grid[axis] } else { Size::ONE }).collect();
        g.unsqueeze(g.expand(g.reshape(g.op("Range", &bounds).gives(&[grid[axis]]), &upright), grid), &[depth])
    };
    let indices = g.hidden(|| g.concat(&(0..depth).map(coordinate).collect::<Vec<_>>(), depth));
    let node = g.op("ScatterND", &[x, indices, g.shaped(x.dtype, &x.shape)]);
    Some(
        node.since(16, "reduction", if x.dtype == F32 { g.mostly("none", &["add", "mul"]) } else { "none" }, "none")
            .alike(),
    )
}
