//! Axes that may count from the end since opset 11, and axes that moved from an attribute to an input.

use super::{Adapter, Draft, need};
use crate::error::{Result, ensure};
use crate::tensor::Tensor;

pub(super) const ADAPTERS: &[Adapter] = &[
    Adapter::new(
        "negative-axes",
        &[
            ("ArgMax", 11),
            ("ArgMin", 11),
            ("Compress", 11),
            ("Concat", 11),
            ("Flatten", 11),
            ("Hardmax", 11),
            ("LogSoftmax", 11),
            ("ReduceL1", 11),
            ("ReduceL2", 11),
            ("ReduceLogSum", 11),
            ("ReduceLogSumExp", 11),
            ("ReduceMax", 11),
            ("ReduceMean", 11),
            ("ReduceMin", 11),
            ("ReduceProd", 11),
            ("ReduceSum", 11),
            ("ReduceSumSquare", 11),
            ("Softmax", 11),
            ("Split", 11),
            ("Squeeze", 11),
            ("Unsqueeze", 11),
        ],
    )
    .down(count_from_front),
    Adapter::new("slice-axes", &[("Slice", 11)]).down(slice_axes),
    Adapter::new(
        "reduction-axes",
        &[
            ("ReduceL1", 18),
            ("ReduceL2", 18),
            ("ReduceLogSum", 18),
            ("ReduceLogSumExp", 18),
            ("ReduceMax", 18),
            ("ReduceMean", 18),
            ("ReduceMin", 18),
            ("ReduceProd", 18),
            ("ReduceSum", 13),
            ("ReduceSumSquare", 18),
        ],
    )
    .up(|d| d.ints_to_input("axes", 1))
    .down(reduction_down),
    Adapter::new("squeeze-axes", &[("Squeeze", 13), ("Unsqueeze", 13)])
        .up(|d| d.ints_to_input("axes", 1))
        .down(squeeze_down),
];

/// `added` is how many more axes than input 0 the tensor has that `axis` refers to.
fn from_front(d: &Draft, axis: i64, added: usize) -> Result<i64> {
    if axis >= 0 {
        return Ok(axis);
    }
    let rank = (d.rank()? + added) as i64;
    ensure!(axis >= -rank, "axis {axis} is outside rank {rank}");
    Ok(axis + rank)
}

/// Rewrites the attributes `axis` and `axes`.
pub(super) fn count_from_front(d: &mut Draft) -> Result<()> {
    if let Some(axis) = d.call.attributes.int("axis")? {
        let axis = from_front(d, axis, d.op.is("OneHot").into())?;
        d.set("axis", axis);
    }
    if let Some(axes) = d.call.attributes.ints("axes")? {
        let added = if d.op.is("Unsqueeze") { axes.len() } else { 0 };
        let mut axes = axes.iter().map(|&axis| from_front(d, axis, added)).collect::<Result<Vec<_>>>()?;
        // ONNX's shape inference for the first Squeeze misreads axes that are out of order.
        axes.sort_unstable();
        d.set("axes", axes);
    }
    Ok(())
}

fn slice_axes(d: &mut Draft) -> Result<()> {
    let Some(given) = d.call.optional(3) else { return Ok(()) };
    if given.ints().is_none_or(|axes| axes.iter().any(|&axis| axis < 0)) {
        let axes = d.take_ints(3, "axes")?.unwrap_or_default();
        let axes = axes.iter().map(|&axis| Ok(from_front(d, axis, 0)? as f64)).collect::<Result<Vec<_>>>()?;
        let axes = Tensor::from_f64s(d.dtype(3)?, &[axes.len()], &axes)?;
        d.set_constant(3, axes);
    }
    Ok(())
}

fn reduction_down(d: &mut Draft) -> Result<()> {
    let axes = if d.is_empty(1) { Vec::new() } else { d.take_ints(1, "axes")?.unwrap_or_default() };
    d.inputs.truncate(1);
    d.remove("noop_with_empty_axes");
    if !axes.is_empty() {
        d.set("axes", axes);
    } else if d.call.flag("noop_with_empty_axes")? {
        // Reducing a new axis of length 1 keeps what the operator does to each element, such as squaring it.
        let x = d.input(0)?;
        d.inputs[0] = Some(d.unsqueeze(x, [0]));
        d.set("axes", vec![0]);
        d.set("keepdims", false);
    }
    Ok(())
}

fn squeeze_down(d: &mut Draft) -> Result<()> {
    d.input_to_ints(1, "axes")?;
    need!(d.op.attributes.ints("axes")? != Some(&[]), "runtimes differ on what an empty list of axes means");
    Ok(())
}
