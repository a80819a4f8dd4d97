//! Keeping the width of an Attention's values in sight of ONNX's own inference.
//!
//! If values of rank 3 have a last size that it does not know, that inference gives the result a width of 0. A runtime
//! then refuses the model. It cannot follow computed shapes, so the node that makes the values must show their width.

use super::removal::Removal;
use super::{Match, Patch, require};
use crate::ir::{Def, Fragment, Model, Operator, Step, Use, ValueId};
use crate::tensor::Tensor;

/// Declines a patch that takes away the node which shows the width.
pub(super) fn check(model: &Model, patch: &Patch, removal: &Removal) -> Match<()> {
    for &(old, new) in patch.replacements.iter().filter(|(old, _)| is_attended_to(model, *old, removal)) {
        require!(
            shows_width(model, patch, new) || !shows_width(model, patch, old),
            "ONNX's inference would lose the width of `{}`, and give the Attention after it a width of 0",
            model[old].name
        );
    }
    Ok(())
}

/// Whether an Attention that stays reads a value, or a Cast of it, as its values of rank 3.
fn is_attended_to(model: &Model, value: ValueId, removal: &Removal) -> bool {
    let readers = |value: ValueId| {
        model[value].uses().iter().filter_map(|reader| match *reader {
            Use::Node(node, slot) if !removal.nodes.contains(&node) => Some((&model[node], slot)),
            _ => None,
        })
    };
    let casts = readers(value).filter(|(node, _)| node.op().is("Cast")).filter_map(|(cast, _)| cast.output(0));
    let has_rows = |op: &Operator| op.is("Attention") && op.attributes.get("kv_num_heads").is_some();
    casts.chain([value]).flat_map(readers).any(|(node, slot)| slot == 2 && has_rows(node.op()))
}

/// Whether the last of a value's three sizes follows from the node that makes it, whatever is known before that node.
/// The value may be the model's or the patch's.
pub(crate) fn shows_width(model: &Model, patch: &Patch, value: ValueId) -> bool {
    let cast = producer(model, patch, value).filter(|(op, _)| op.is("Cast"));
    let value = cast.and_then(|(_, inputs)| *inputs.first()?).unwrap_or(value);
    let Some((op, inputs)) = producer(model, patch, value) else {
        let is_main_input = || model[value].def() == Def::Input && model[value].graph() == model.main();
        return constant(model, patch, value).is_some() || (Fragment::position(value).is_none() && is_main_input());
    };
    let constant = |slot: usize| constant(model, patch, (*inputs.get(slot)?)?);
    let is_row = |slot| constant(slot).is_some_and(|operand| operand.shape().last() > Some(&1));
    match &*op.op_type {
        "Add" | "Div" | "Mul" | "Sub" => is_row(0) || is_row(1),
        "Reshape" => constant(1).and_then(|sizes| sizes.to_i64s().ok()?.pop()) > Some(0),
        "Split" => matches!(op.attributes.int("axis"), Ok(Some(-1 | 2))) && constant(1).is_some(),
        product => product.contains("MatMul") && constant(1).is_some(),
    }
}

fn producer<'a>(model: &'a Model, patch: &'a Patch, value: ValueId) -> Option<(&'a Operator, &'a [Option<ValueId>])> {
    if Fragment::position(value).is_none() {
        return model[value].producer().map(|node| (model[node].op(), model[node].inputs()));
    }
    patch.builder.fragment.steps().iter().find_map(|step| match step {
        Step::Node { op, inputs, outputs } if outputs.contains(&Some(value)) => Some((op, &inputs[..])),
        _ => None,
    })
}

fn constant<'a>(model: &'a Model, patch: &'a Patch, value: ValueId) -> Option<&'a Tensor> {
    if Fragment::position(value).is_none() {
        return model[value].constant();
    }
    patch.builder.fragment.steps().iter().find_map(|step| match step {
        Step::Constant { tensor, output } if *output == value => Some(tensor),
        _ => None,
    })
}
