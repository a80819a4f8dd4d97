//! Pools over windows of signals and images.

use super::spatial::{Layer, window_axes};
use super::*;
use crate::ops::Window;
use graphwright_kernels::{Activation, Axis, Link, Pool, Pooling};

/// A MaxPool or AveragePool.
pub(super) fn pool(task: Task) -> Option<(Link, Layer)> {
    let (x, y, window) = (task.input(0)?, task.output(0)?, Window::of_pool(&task.call()).ok()?);
    require!(task.output(1).is_none_or(|indices| !indices.is_needed()));
    let pads = window.pads_for(x.shape().get(2..)?).ok()?;
    let axes = window_axes(&window, &pads, x.shape(), y.shape())?;
    // Runtimes differ on a window of nothing but padding, and on how a dilated one counts it.
    let meets_input = |axis: &Axis| (0..axis.output).all(|window| !axis.taps_inside(window).is_empty());
    require!(axes.iter().all(meets_input));
    let pool = if task.is("MaxPool") {
        Pool::Max
    } else if !task.call().flag("count_include_pad").ok()? {
        Pool::Average
    } else if window.ceil_mode && axes.iter().any(|axis| axis.dilation > 1) {
        return None;
    } else {
        Pool::PaddedAverage { after: [if window.rank() == 2 { pads[2] } else { 0 }, *pads.last()?] }
    };
    let flops = y.len().saturating_mul(axes[0].taps * axes[1].taps);
    let layer = Layer { task, residual: None, activation: Activation::Identity, y, flops };
    Some((Link::Pool(Pooling { pool, channels: x.shape()[1], axes }), layer))
}
