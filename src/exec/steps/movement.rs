//! Operators that move data. Most become views, and cost nothing until a reader needs another layout.

use super::*;
use crate::exec::step::Place;
use crate::ops::{self, Class, Trait};
use graphwright_kernels::Walk;

pub(super) const RULES: Rules = &[
    ("Transpose", transpose),
    ("Expand", expand),
    ("Slice", slice),
    ("Split", split),
    ("Concat", concat),
    ("Pad", pad),
    ("Tile", tile),
    ("DepthToSpace", shuffle_blocks),
    ("SpaceToDepth", shuffle_blocks),
    ("*", reshape),
];

/// Copies an operand into new memory with this layout.
pub(in crate::exec) fn copy(lowering: &mut Lowering, from: &Operand, layout: Layout) -> Operand {
    let to = lowering.allocate(from.dtype, layout);
    fill(lowering, &to, &[(from.clone(), to.layout.clone())]);
    to
}

/// Emits the step that fills `whole`, by copying each operand to its part of it.
pub(super) fn fill(lowering: &mut Lowering, whole: &Operand, parts: &[(Operand, Layout)]) {
    let mut step = Step::new(if matches!(whole.place, Place::Imported(_)) { "append" } else { "copy" });
    let (target, size) = (step.write(whole), whole.element_size());
    let plan = |(from, to): &(Operand, Layout)| {
        (step.read_unaligned(from), to.offset * size, Walk::new(&to.shape, [&to.strides, &from.strides]))
    };
    let copies: Vec<_> = parts.iter().filter(|(from, _)| from.len() > 0).map(plan).collect();
    lowering.emit(step, move |io| {
        let target = io.write(target);
        for (source, start, walk) in &copies {
            walk.copy(&mut target[*start..], io.read(source), size, io.workspace);
        }
        Ok(())
    });
}

/// Whether a task's one needed output holds its first input's elements, in their order.
pub(super) fn only_reshapes(task: Task) -> bool {
    let Some((x, y)) = task.input(0).zip(task.only_output()) else { return false };
    let keeps_elements = |call: ops::Call| {
        call.op.class == Class::Reshaping || call.op.has(Trait::Converts) || (task.is("Dropout") && !call.is_random())
    };
    x.stored_dtype() == y.stored_dtype() && x.len() == y.len() && !y.is_constant() && keeps_elements(task.call())
}

fn reshape<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let y = task.output(0).filter(|_| only_reshapes(task))?;
    let view = lowering.reshaped(task.input(0)?, y.shape())?;
    lowering.define(y, view);
    Some(())
}

/// Defines the output as a view of the first input.
pub(super) fn view<'a>(
    task: Task<'a>,
    lowering: &mut Lowering<'a>,
    of: impl FnOnce(&Layout) -> Option<Layout>,
) -> Option<()> {
    let (x, y) = (lowering.operand(task.input(0)?), task.output(0)?);
    let layout = of(&x).filter(|layout| *layout.shape == *y.shape())?;
    lowering.define(y, x.view(layout));
    Some(())
}

fn transpose<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let ops::Transpose { perm, .. } = ops::Transpose::of(&task.call()).ok()?;
    view(task, lowering, |x| Some(x.permuted(&perm)))
}

fn expand<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    require!(task.input(1)?.constant().is_some());
    view(task, lowering, |x| x.broadcast(task.output(0)?.shape()))
}

fn slice<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let (ranges, y) = (ops::Slice::of(&task.call()).ok()?.ranges, task.output(0)?);
    let (mut x, mut backward) = (lowering.operand(task.input(0)?), Vec::new());
    for range in &ranges {
        let (axis, step, len) = (range.axis, range.step?, y.shape()[range.axis]);
        let start = range.resolve(&x.shape[axis].into())?.0.as_usize()?;
        match usize::try_from(step) {
            Ok(step) => x = x.sliced(axis, start, len, step),
            // Strides are not signed.
            Err(_) => backward.push((axis, (0..len as i64).map(|number| start as i64 + number * step).collect())),
        }
    }
    let x = backward.into_iter().fold(x, |x, (axis, positions)| super::gather::pick(lowering, &x, axis, positions));
    (*x.shape == *y.shape()).then(|| lowering.define(y, x))
}

fn split<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let (x, axis) = (lowering.operand(task.input(0)?), ops::Split::of(&task.call()).ok()?.axis);
    require!(task.outputs().map(|y| y.shape()[axis]).sum::<usize>() == x.shape[axis]);
    let mut start = 0;
    for y in task.outputs() {
        lowering.define(y, x.sliced(axis, start, y.shape()[axis], 1));
        start += y.shape()[axis];
    }
    Some(())
}

fn concat<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let (axis, y) = (ops::Concat::of(&task.call()).ok()?.axis, task.output(0)?);
    require!(task.inputs().all(|x| x.len() == 0 || (x.rank() == y.rank() && x.dtype() == y.dtype())));
    let pieces: Vec<_> = task.inputs().filter(|x| x.len() > 0).map(|x| lowering.operand(x)).collect();
    let past = task.input(0).filter(|past| past.len() > 0 && pieces.len() == 2);
    if let Some(whole) = past.and_then(|past| append(lowering, past, &pieces[1], axis)) {
        lowering.define(y, whole);
        return Some(());
    }
    // Channels-last pieces stay channels-last. Other orders would only put off a copy.
    let keeps_order = pieces.iter().all(|x| !x.repeats() && !x.is_contiguous_along(x.rank() - 1));
    let layout =
        if keeps_order { Layout::ordered(y.shape(), &pieces.first()?.order()) } else { Layout::dense(y.shape()) };
    let whole = lowering.output_in(y, layout);
    concatenate(lowering, &whole, pieces, axis);
    Some(())
}

/// A decoder's cache followed by `new` along an axis, if it can grow in place.
pub(super) fn append<'a>(lowering: &mut Lowering<'a>, cache: Value<'a>, new: &Operand, axis: usize) -> Option<Operand> {
    let (known, len) = (cache.shape()[axis], new.shape[axis]);
    let whole = lowering.grow(cache, axis, known + len)?;
    fill(lowering, &whole, &[(new.clone(), whole.layout.sliced(axis, known, len, 1))]);
    Some(whole)
}

/// Fills `whole` with the pieces, one after the other along an axis.
pub(super) fn concatenate(lowering: &mut Lowering, whole: &Operand, pieces: Vec<Operand>, axis: usize) {
    let mut start = 0;
    let place = |piece: Operand| {
        let part = whole.layout.sliced(axis, start, piece.shape[axis], 1);
        start += piece.shape[axis];
        (piece, part)
    };
    fill(lowering, whole, &pieces.into_iter().map(place).collect::<Vec<_>>());
}

fn pad<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let view = ops::Pad::of(&task.call()).ok().filter(|view| view.mode == ops::PadMode::Constant)?;
    let (x, y) = (lowering.operand(task.input(0)?), task.output(0)?);
    let filling = view.fill.filter(|fill| fill.dtype() == x.dtype && fill.len() == 1)?;
    let filling = Operand::constant(filling.reshape(&[]).ok()?);
    // Each axis adds a slab on either side of the box that the earlier axes have left.
    let (mut inside, mut parts) = (Layout::dense(y.shape()), Vec::new());
    for (axis, (before, after)) in view.amounts.iter().enumerate() {
        let (before, after) = (before.as_ref()?.as_usize()?, after.as_ref()?.as_usize()?);
        for slab in [inside.sliced(axis, 0, before, 1), inside.sliced(axis, before + x.shape[axis], after, 1)] {
            parts.push((filling.broadcast(&slab.shape)?, slab));
        }
        inside = inside.sliced(axis, before, x.shape[axis], 1);
    }
    parts.push((x, inside));
    let whole = lowering.output(y);
    fill(lowering, &whole, &parts);
    Some(())
}

/// A Tile is a broadcast along a new axis before each old one.
fn tile<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let (x, y) = (task.input(0).filter(|_| task.node().opset >= 6)?, task.output(0)?);
    let with_copies = |count: &dyn Fn(usize) -> usize| {
        (0..x.rank()).flat_map(|axis| [count(axis), x.shape()[axis]]).collect::<Shape>()
    };
    let repeated = lowering
        .reshaped(x, &with_copies(&|_| 1))?
        .broadcast(&with_copies(&|axis| y.shape()[axis] / x.shape()[axis]))?;
    define_reshaped(lowering, y, repeated)
}

/// DepthToSpace and SpaceToDepth.
fn shuffle_blocks<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let (blocks, perm) = ops::block_shuffle(&task.call()).ok()?;
    let shuffled = lowering.reshaped(task.input(0)?, &blocks)?.permuted(&perm);
    define_reshaped(lowering, task.output(0)?, shuffled)
}

/// Defines a value as the elements of an operand, copied only if strides cannot express that.
fn define_reshaped(lowering: &mut Lowering, y: Value, x: Operand) -> Option<()> {
    let view = x.reshaped(y.shape()).or_else(|| copy(lowering, &x, Layout::dense(&x.shape)).reshaped(y.shape()))?;
    lowering.define(y, view);
    Some(())
}
