//! Pools over windows of signals, images and volumes.

use super::spatial::{Layer, window_axes};
use super::*;
use crate::ops::Window;
use graphwright_kernels::{Activation, Axis, Link, Pool, Pooling};

pub(super) const RULES: Rules = &[("MaxPool", volume), ("AveragePool", volume)];

/// A MaxPool or AveragePool of a signal or an image.
pub(super) fn pool(task: Task) -> Option<(Link, Layer)> {
    let ((pooling, None), y) = (poolings(task)?, task.output(0)?) else { return None };
    let flops = flops(&pooling, y.len());
    let layer = Layer { task, depth: None, residual: None, activation: Activation::Identity, y, flops };
    Some((Link::Pool(pooling), layer))
}

/// Pools each slice of a volume, and then the slices.
fn volume<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let ((within, Some(across)), x, y) = (poolings(task)?, task.input(0)?.float()?, task.output(0)?) else {
        return None;
    };
    let x = lowering.arranged(x, Layout::channels_last(x.shape()));
    let slices = lowering.allocate_floats(&[y.len() / y.shape()[2], x.shape[2]]);
    let y = lowering.output_in(y, Layout::channels_last(y.shape()));
    for (pooling, x, y) in [(within, &x, &slices), (across, &slices, &y)] {
        let mut step = Step::new("pool").flops(flops(&pooling, y.len()));
        let (x, y) = (step.read(x), step.write(y));
        lowering.emit(step, move |io| {
            pooling.run(io.read_all(&x), io.write(y), io.workspace);
            Ok(())
        });
    }
    Some(())
}

fn flops(pooling: &Pooling, results: usize) -> usize {
    results.saturating_mul(pooling.axes[0].taps * pooling.axes[1].taps)
}

/// The pool over rows and columns, and for a volume that over its depth.
fn poolings(task: Task) -> Option<(Pooling, Option<Pooling>)> {
    let (x, y, window) = (task.input(0)?, task.output(0)?, Window::of_pool(&task.call()).ok()?);
    require!(task.output(1).is_none_or(|indices| !indices.is_needed()));
    let pads = window.pads_for(x.shape().get(2..)?).ok()?;
    let (depth, axes) = window_axes(&window, &pads, x.shape(), y.shape())?;
    // Runtimes differ on a window of nothing but padding, and on how a dilated one counts it.
    let meets_input = |axis: &Axis| (0..axis.output).all(|window| !axis.taps_inside(window).is_empty());
    require!(axes.iter().chain(&depth).all(meets_input));
    let counts_padding = task.is("AveragePool") && task.call().flag("count_include_pad").ok()?;
    require!(!(counts_padding && window.ceil_mode && window.dilations.iter().any(|&step| step > 1)));
    let pooling = |axes, after| {
        let average = if counts_padding { Pool::PaddedAverage { after } } else { Pool::Average };
        Pooling { pool: if task.is("MaxPool") { Pool::Max } else { average }, channels: x.shape()[1], axes }
    };
    let after = |from_end| pads[window.rank()..].iter().nth_back(from_end).copied().unwrap_or(0);
    let across = |depth| pooling([depth, Axis::pointwise(axes[0].output * axes[1].output)], [after(2), 0]);
    Some((pooling(axes, [after(1), after(0)]), depth.map(across)))
}
