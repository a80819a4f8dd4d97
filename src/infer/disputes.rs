//! Whether new nodes make ONNX's inference trip over a size that it gets wrong.
//!
//! That inference sees less of a fused operator than of its formula. It may not hold a residual against the other
//! operand, or give the result no shape at all. A wrong size that went unnoticed can thus clash once the operator is
//! decomposed. To find out, a copy of the model is inferred with each disputed size off by one.

use super::declarations::computed_from;
use super::{Facts, Hazard};
use crate::dim::Dim;
use crate::error::{Result, unsupported};
use crate::ir::{DeclaredDim, DimSize, Model, NodeId, ValueInfo};
use crate::ops::Fact;
use crate::tensor::DType;

/// Fails if ONNX Runtime could refuse or misread the model for its nodes from the id `first_new` on.
pub(crate) fn check_new_nodes_load(model: &Model, first_new: usize) -> Result<()> {
    let facts = Facts::of(model);
    let disputed: Vec<NodeId> = facts.disputed_nodes().collect();
    let Some(&first) = disputed.first() else { return Ok(()) };

    let nodes = model.nested_nodes(model.main());
    let exposed = computed_from(model, nodes.iter().copied().filter(|node| node.index() >= first_new).collect());
    let believed = Facts::of(&with_wrong_sizes(model, &facts, &disputed));
    let is_exposed = |node: NodeId| model[node].outputs().iter().flatten().any(|output| exposed.contains(output));
    let Some(&node) = nodes.iter().find(|&&node| is_exposed(node) && trips(model, node, &facts, &believed)) else {
        return Ok(());
    };
    let culprit = if disputed.len() == 1 { model.describe(first) } else { "an earlier node".into() };
    Err(unsupported!(
        "ONNX's inference gets the size of {culprit} wrong, so the decomposed model would not load at {}",
        model.describe(node)
    ))
}

/// A copy in which inputs stand in for the results of the disputed nodes.
fn with_wrong_sizes(model: &Model, facts: &Facts, disputed: &[NodeId]) -> Model {
    let mut copy = model.clone();
    for &node in disputed {
        let Some((input, output)) = model[node].input(0).zip(model[node].output(0)) else { continue };
        let (given, result) = (facts.get(input), facts.get(output));
        let is_spatial = !model[node].op().is("Slice");
        let shape = given.shape.as_ref().map(|shape| {
            let sizes = shape.iter().enumerate();
            sizes.map(|(axis, from)| wrong_size(from, result, axis, is_spatial && axis < 2)).collect()
        });
        let stand_in = copy.add_value(model.main(), "");
        copy.add_input(stand_in, ValueInfo::of_tensor(result.dtype.unwrap_or(DType::F32), shape));
        model[output].uses().iter().for_each(|&reader| copy.redirect(reader, stand_in));
    }
    copy
}

/// One more than the true size along an axis that the node changes. If that is unknown, it is one that fits nothing.
fn wrong_size(from: &Dim, result: &Fact, axis: usize, is_batch_or_channels: bool) -> DeclaredDim {
    const UNLIKELY: i64 = 10_007;
    let truth = result.shape.as_ref().and_then(|shape| shape.get(axis)?.as_int());
    let size = from.as_int().map(|from| match truth {
        _ if is_batch_or_channels => truth.unwrap_or(from),
        Some(truth) => truth + i64::from(truth != from),
        None => from.saturating_add(UNLIKELY),
    });
    size.map_or(DimSize::Unknown, DimSize::Value).into()
}

/// Whether a node refuses the believed sizes, or turns them into numbers that a runtime would fold.
fn trips(model: &Model, node: NodeId, facts: &Facts, believed: &Facts) -> bool {
    let op = model[node].op();
    let numbers = |facts: &Facts| -> Option<Vec<Option<i64>>> {
        Some(facts.get(model[node].input(0)?).shape.as_ref()?.iter().map(Dim::as_int).collect())
    };
    let folds_wrongly = || {
        let pairs = numbers(believed).into_iter().flatten().zip(numbers(facts).into_iter().flatten());
        (op.is("Shape") || op.is("Size"))
            && pairs.into_iter().any(|(believed, truth)| believed.is_some() && believed != truth)
    };
    // ONNX's inference counts a Reshape's elements only to resolve a -1.
    let target = model[node].input(1).and_then(|target| facts.get(target).ints());
    let is_trusted = op.is("Reshape") && !target.is_some_and(|sizes| sizes.contains(&-1));
    let fails = |facts: &Facts| matches!(facts.hazard(node), Some(Hazard::Fails { .. }));
    folds_wrongly() || (fails(believed) && !fails(facts) && !is_trusted)
}
