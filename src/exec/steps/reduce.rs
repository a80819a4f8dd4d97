//! Reductions, in the order in which their input happens to be stored.

use super::elementwise::without_gaps;
use super::integer::fixed_dequantizer;
use super::*;
use crate::ops;
use graphwright_kernels::Reduction;

pub(super) const RULES: Rules = &[
    ("ReduceSum", |task, lowering| listed_axes(task, lowering, Reduction::Sum)),
    ("ReduceMean", |task, lowering| listed_axes(task, lowering, Reduction::Mean)),
    ("ReduceSumSquare", |task, lowering| listed_axes(task, lowering, Reduction::SumOfSquares)),
    ("ReduceMax", |task, lowering| listed_axes(task, lowering, Reduction::Max)),
    ("ReduceMin", |task, lowering| listed_axes(task, lowering, Reduction::Min)),
    ("GlobalAveragePool", |task, lowering| spatial_axes(task, lowering, Reduction::Mean)),
    ("GlobalMaxPool", |task, lowering| spatial_axes(task, lowering, Reduction::Max)),
];

fn listed_axes<'a>(task: Task<'a>, lowering: &mut Lowering<'a>, reduction: Reduction) -> Option<()> {
    reduce(task, lowering, reduction, &ops::Reduce::of(&task.call()).ok()?.axes)
}

fn spatial_axes<'a>(task: Task<'a>, lowering: &mut Lowering<'a>, reduction: Reduction) -> Option<()> {
    reduce(task, lowering, reduction, &(2..task.input(0)?.rank()).collect::<Shape>())
}

fn reduce<'a>(task: Task<'a>, lowering: &mut Lowering<'a>, reduction: Reduction, axes: &[usize]) -> Option<()> {
    let (input, y) = (task.input(0)?.float()?, task.output(0)?);
    // The mean of channels-last levels, as before a network's gates and at its end, reads the levels themselves.
    let dequantizer =
        input.producer().filter(|_| reduction == Reduction::Mean && lowering.settings.fuse && !task.is_widened());
    let levels =
        dequantizer.and_then(|task| Some((task.input(0)?, fixed_dequantizer(task)?))).filter(|&(levels, _)| {
            let innermost = lowering.operand(levels).order().last().copied();
            levels.len() / y.len() < 1 << 16
                && innermost.is_some_and(|axis| !axes.contains(&axis) && levels.shape()[axis] >= 8)
        });
    let (input, quantization) = levels.map_or((input, None), |(levels, quantization)| (levels, Some(quantization)));
    let (mut x, layout) = without_gaps(lowering, input);
    let (shape, mut order) = (input.shape(), layout.order());
    // The kernel needs the reduced axes next to each other in memory.
    let is_reduced = |axis: &usize| axes.contains(axis) && shape[*axis] > 1;
    let first = order.iter().position(is_reduced).unwrap_or(order.len());
    let end = order.iter().rposition(is_reduced).map_or(order.len(), |last| last + 1);
    let mut inner = order[end..].iter().map(|&axis| shape[axis]).product();
    if order[first..end].iter().any(|axis| !is_reduced(axis) && shape[*axis] > 1) {
        order.sort_by_key(is_reduced);
        (x, inner) = (lowering.arranged(input, Layout::ordered(shape, &order)), 1);
    }
    let kept: Shape = (0..shape.len()).map(|axis| if axes.contains(&axis) { 1 } else { shape[axis] }).collect();
    let layout = Layout::ordered(&kept, &order).reshaped(y.shape())?;
    let len = input.len() / y.len();
    let mut step = Step::new("reduce").flops(input.len());
    let (x, y) = (step.read(&x), step.write(&lowering.output_in(y, layout)));
    lowering.emit(step, move |io| {
        let (x, y) = (io.read::<u8>(&x), io.write::<f32>(y));
        in_parallel(io.workspace, y, inner, len * inner, |first, y, workspace| {
            let (part, isa) = (first * len * inner..(first * inner + y.len()) * len, workspace.isa());
            match quantization {
                Some(quantization) => quantization.means(&x[part], y, [len, inner], isa),
                None => reduction.apply(&bytemuck::cast_slice(x)[part], y, [len, inner], isa),
            }
        });
        Ok(())
    });
    Some(())
}
