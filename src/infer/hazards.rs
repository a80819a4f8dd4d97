//! Nodes at which a model loads only as long as ONNX's own inference does not see too much.
//!
//! A runtime infers every node when it loads a model, also those that never run. That inference cannot follow computed
//! shapes, and gets a few sizes wrong.

use super::Facts;
use crate::dim::Dim;
use crate::error::{Error, Result};
use crate::ir::{Model, NodeId};
use crate::ops::{Call, Fact, Resize, Trait, Window};

/// Why a runtime may refuse a model once it knows the shapes around a node.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Hazard {
    /// The node's operands do not fit it. It is optional if the data decides whether it runs.
    Fails { reason: String, is_optional: bool },
    /// An If before opset 11, whose branches must agree in shape, and do not.
    BranchesDiffer { is_optional: bool },
    /// The node divides integers by 0, which stops ONNX Runtime once it can fold the node.
    DividesByZero,
    /// ONNX's inference gives the node's result another size than runtimes do.
    DisputedSize,
}

impl Hazard {
    /// The hazard in a call that inference accepts.
    pub(super) fn of(call: &Call, output: &Fact) -> Option<Hazard> {
        if divides_by_zero(call) {
            return Some(Hazard::DividesByZero);
        }
        // ONNX Runtime runs an STFT of a matrix, but only if ONNX's inference does not see the rank.
        if call.op.name == "STFT" && call.optional(0)?.rank().is_some_and(|rank| rank != 3) {
            return Some(Hazard::Fails { reason: "its signal needs three axes".into(), is_optional: false });
        }
        is_disputed(call, output).then_some(Hazard::DisputedSize)
    }

    /// ONNX's inference takes the default of a Resize's scales for their value, and may round the sizes otherwise.
    pub(super) fn of_defaults(model: &Model, node: NodeId) -> Option<Hazard> {
        let resizes = super::entry(model, node).is_some_and(|op| op.has(Trait::Resamples));
        let mut operands = model[node].inputs().iter().skip(1).flatten().map(|&value| &model[value]);
        (resizes && operands.any(|value| value.initializer().is_some() && value.constant().is_none()))
            .then_some(Hazard::DisputedSize)
    }
}

/// Whether ONNX's inference may derive a number for a size of `output` that a run does not give.
fn is_disputed(call: &Call, output: &Fact) -> bool {
    let Some(input) = call.optional(0) else { return false };
    // Inference claims nothing where ONNX and runtimes disagree, so a fixed size then becomes an unknown one.
    let loses_a_number = |first_axis: usize| {
        let sizes = input.shape.iter().flatten().zip(output.shape.iter().flatten());
        sizes.skip(first_axis).any(|(from, to)| from.as_int().is_some() && to.as_int().is_none())
    };
    let has_constant_operands = || call.inputs[1..].iter().flatten().all(|operand| operand.constant().is_some());
    match call.op.name {
        "MaxPool" | "AveragePool" | "LpPool" => {
            let counts_last = |window: Window| call.opset < 22 && window.drops_last(input);
            loses_a_number(2) || Window::of_pool(call).is_ok_and(counts_last)
        }
        "ConvTranspose" => loses_a_number(2),
        "Slice" => has_constant_operands() && loses_a_number(0),
        "Squeeze" => has_constant_operands() && output.shape.is_none() && input.static_shape().is_some(),
        _ if call.op.has(Trait::Resamples) => Resize::depends_on_precision(call),
        _ => false,
    }
}

fn divides_by_zero(call: &Call) -> bool {
    let divisors = || call.optional(1).and_then(Fact::elements).unwrap_or_default();
    matches!(call.op.name, "Div" | "Mod") && divisors().contains(&Some(Dim::ZERO))
}

/// Whether two facts cannot be merged into one shape.
pub(crate) fn shapes_clash(a: &Fact, b: &Fact) -> bool {
    a.shape.as_ref().zip(b.shape.as_ref()).is_some_and(|(a, b)| {
        a.len() != b.len() || a.iter().zip(b).any(|(a, b)| a.as_int().zip(b.as_int()).is_some_and(|(a, b)| a != b))
    })
}

/// Fails if fixing the inputs' sizes has left a branch that a run may choose, and that no runtime would load.
pub(crate) fn check_branches_still_load(model: &Model, before: &Facts, after: &Facts) -> Result<()> {
    for (&node, hazard) in after.hazards.iter().filter(|(node, _)| !before.hazards.contains_key(*node)) {
        let reason = match hazard {
            Hazard::Fails { reason, is_optional: true } => reason,
            Hazard::BranchesDiffer { is_optional: true } => "its branches differ in shape, which needs opset 11",
            _ => continue,
        };
        let node = model.describe(node);
        return Err(Error::Usage(format!(
            "the model would not load at these sizes, since runtimes check every branch; leave them open: {node}: {reason}"
        )));
    }
    Ok(())
}
