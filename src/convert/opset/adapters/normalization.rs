//! Changes to Softmax and its relatives, and to the normalizations.

use super::{Adapter, Draft, need, need_one_type};
use crate::dim::Dim;
use crate::error::Result;
use crate::ir::Operator;

pub(super) const ADAPTERS: &[Adapter] = &[
    Adapter::new("softmax-axis", &[("Hardmax", 13), ("LogSoftmax", 13), ("Softmax", 13)])
        .up(softmax_up)
        .down(softmax_down),
    Adapter::new("batch-norm-spatial", &[("BatchNormalization", 9)]).up(|d| d.remove_default("spatial", 1)),
    Adapter::new("batch-norm-training", &[("BatchNormalization", 14)]).both(batch_norm_training),
    Adapter::new("batch-norm-types", &[("BatchNormalization", 15)]).down(|d| need_one_type(d, &[0, 1])),
    // ONNX has deprecated the version of opset 18, so neither way leads to or through it.
    Adapter::new("group-norm", &[("GroupNormalization", 21)]).both(|d| d.expand()),
];

/// Before opset 13, all axes from `axis` on are normalized together.
fn softmax_up(d: &mut Draft) -> Result<()> {
    let axis = d.call.int("axis")?;
    let is_alone = |first: usize| d.shape(0).is_ok_and(|shape| shape[first + 1..].iter().all(|size| *size == 1));
    if axis == -1 || d.axis(axis).is_ok_and(is_alone) {
        d.set("axis", axis);
        return Ok(());
    }
    let x = d.input(0)?;
    let rows = d.node(Operator::new("Flatten").with("axis", axis), [x]);
    d.set("axis", -1);
    let (normalized, shape) = (d.emit_on(rows), d.node("Shape", [x]));
    // A 0 in the shape copies a size of the matrix, which is right only where that size is then 0 as well.
    let is_safe = |(at, size): (usize, &Dim)| {
        size.lower_bound() > Some(0) || d.axis(axis).is_ok_and(|first| (at == 0 && first > 0) || (at == 1 && first < 2))
    };
    let result = if d.shape(0).is_ok_and(|sizes| sizes.iter().enumerate().all(is_safe)) {
        d.node("Reshape", [normalized, shape])
    } else if d.target >= 14 {
        d.node(Operator::new("Reshape").with("allowzero", 1), [normalized, shape])
    } else {
        d.reshape_exactly(normalized, shape)
    };
    d.replace_by(result)
}

fn softmax_down(d: &mut Draft) -> Result<()> {
    let given = d.call.int("axis")?;
    if given == -1 || d.shape(0)?[d.axis(given)? + 1..].iter().all(|size| *size == 1) {
        d.set("axis", given);
        return Ok(());
    }
    let (x, last) = (d.input(0)?, d.rank()? - 1);
    let mut swap: Vec<usize> = (0..=last).collect();
    swap.swap(d.axis(given)?, last);
    d.set("axis", last as i64);
    let turned = d.transpose(x, &swap);
    let normalized = d.emit_on(turned);
    let result = d.transpose(normalized, &swap);
    d.replace_by(result)
}

/// Further outputs used to select training, in which the statistics have changed their meaning too.
fn batch_norm_training(d: &mut Draft) -> Result<()> {
    need!(d.call.outputs == 1, "training works differently from opset 14 on");
    d.remove_default("training_mode", 0)?;
    if d.opset() < 14 { need_one_type(d, &[0, 3]) } else { Ok(()) }
}
