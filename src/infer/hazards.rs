//! Nodes at which a model loads only as long as ONNX's own inference does not see too much.
//!
//! A runtime infers every node when it loads a model, also those that never run. That inference cannot follow computed
//! shapes, and gets a few sizes wrong.

use super::Facts;
use crate::error::{Error, Result};
use crate::ir::Model;
use crate::ops::{Call, Fact, Resize, Window};

/// Why ONNX's inference may refuse a model once it knows the shapes around a node.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Hazard {
    /// The node is in a branch or body, and would fail if that ran.
    Fails { reason: String, may_run: bool },
    /// An If before opset 11, whose branches must agree in shape, and do not.
    BranchesDiffer { may_run: bool },
    /// ONNX's inference gives the node's result another size than runtimes do.
    DisputedSize,
}

/// Whether ONNX's inference may derive a number for a size of `output` that a run does not give.
pub(super) fn is_disputed(call: &Call, output: &Fact) -> bool {
    let Some(input) = call.optional(0) else { return false };
    // Inference claims nothing where ONNX and runtimes disagree, so a fixed size then becomes an unknown one.
    let loses_a_number = |first_axis: usize| match (&input.shape, &output.shape) {
        (Some(from), Some(to)) => {
            from.iter().zip(to).skip(first_axis).any(|(from, to)| from.as_int().is_some() && to.as_int().is_none())
        }
        _ => input.static_shape().is_some(),
    };
    let has_constant_operands = || call.inputs[1..].iter().flatten().all(|operand| operand.constant().is_some());
    match call.op.name {
        "MaxPool" | "AveragePool" | "LpPool" => {
            let counts_last = |window: Window| call.opset < 22 && window.drops_last(input);
            loses_a_number(2) || Window::of_pool(call).is_ok_and(counts_last)
        }
        "ConvTranspose" => loses_a_number(2),
        "Slice" | "Squeeze" => has_constant_operands() && loses_a_number(0),
        "Resize" | "Upsample" => Resize::depends_on_precision(call),
        _ => false,
    }
}

/// Whether two facts cannot be merged into one shape.
pub(super) fn shapes_clash(a: &Fact, b: &Fact) -> bool {
    a.shape.as_ref().zip(b.shape.as_ref()).is_some_and(|(a, b)| {
        a.len() != b.len() || a.iter().zip(b).any(|(a, b)| a.as_int().zip(b.as_int()).is_some_and(|(a, b)| a != b))
    })
}

/// Fails if fixing the inputs' sizes has left a branch that a run may choose, and that no runtime would load.
pub(crate) fn check_branches_still_load(model: &Model, before: &Facts, after: &Facts) -> Result<()> {
    for (&node, hazard) in after.hazards.iter().filter(|(node, _)| !before.hazards.contains_key(*node)) {
        let reason = match hazard {
            Hazard::Fails { reason, may_run: true } => reason,
            Hazard::BranchesDiffer { may_run: true } => "its branches differ in shape, which needs opset 11",
            _ => continue,
        };
        let node = model.describe(node);
        return Err(Error::Usage(format!(
            "the model would not load at these sizes, since runtimes check every branch; leave them open: {node}: {reason}"
        )));
    }
    Ok(())
}
