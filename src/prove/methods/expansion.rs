//! Expansion: a fused operator is, over the reals, the standard operators that define it.
//!
//! ```text
//! Relu(Conv(x, w))   =>   FusedConv<activation = "Relu">(x, w)          which expands to Relu(Conv(x, w))
//! ```
//!
//! The claim is built again, with each operator that the table can spell out replaced by its definition. Often the new
//! side then *is* the old one, and [structure](super::structure) does the rest. Where the model spelled the function in
//! another way, both sides are now plain arithmetic, which [polynomials](super::polynomials) can compare.
//!
//! A definition broadcasts more freely than the kernel that it defines. A new operator is therefore expanded only if
//! its operands have the shapes that the kernel takes.

use rustc_hash::FxHashMap;

use crate::dim::{Dim, Symbol};
use crate::ir::{Step as Line, ValueId};
use crate::ops::{Builder, Call, Dims, Fact};
use crate::prove::claim::{Action, Claim, Id, Pair, Source};
use crate::tensor::Tensor;

/// The last opset in which normalizations and Gelu are not operators, and so get spelled out.
const SPELLED_OPSET: i64 = 16;

pub(super) fn expand<'a>(claim: &Claim<'a>) -> Claim<'a> {
    let mut expanded = claim.blank();
    let mut images: Vec<Id> = Vec::new();
    for term in &claim.terms {
        match term.source {
            Source::Operand(value) => images.push(expanded.operand(value, term.fact.clone())),
            Source::Constant(ref tensor) => images.push(expanded.constant(tensor)),
            Source::Step(step, 0) => {
                let step = &claim.steps[step];
                let inputs = step.inputs.iter().map(|input| input.map(|id| images[id])).collect();
                let known = (!step.is_new).then(|| step.outputs.iter().map(|&id| claim.fact(id).clone()).collect());
                expanded.is_on_new_side = step.is_new;
                images.extend(spell_out(&mut expanded, step.action.clone(), inputs, step.outputs.len(), known));
            }
            Source::Step(..) => {}
        }
    }
    let image = |pair: &Pair| Pair { before: images[pair.before], after: images[pair.after], ..*pair };
    expanded.pairs = claim.pairs.iter().map(image).collect();
    expanded
}

/// As [`Claim::apply`], by way of the operator's definition if it has one.
fn spell_out(
    claim: &mut Claim,
    action: Action,
    inputs: Vec<Option<Id>>,
    outputs: usize,
    known: Option<Vec<Fact>>,
) -> Vec<Id> {
    by_definition(claim, &action, &inputs, outputs).unwrap_or_else(|| claim.apply(action, inputs, outputs, known))
}

fn by_definition(claim: &mut Claim, action: &Action, inputs: &[Option<Id>], outputs: usize) -> Option<Vec<Id>> {
    let opset = claim.model.opset().min(SPELLED_OPSET);
    let (mut builder, mut terms) = (Builder::new(opset), FxHashMap::<ValueId, Id>::default());
    let first_invented = claim.symbols.issued();
    let (results, inferred) = {
        let call = claim.call_on(action, inputs.iter().map(|&input| Some(claim.fact(input?))).collect(), outputs)?;
        // These two are read directly, and keep their bits.
        let is_fused = call.op.can_expand() && !matches!(call.op.name, "CastLike" | "ConstantOfShape");
        (is_fused && !call.is_random() && (!claim.is_on_new_side || kernel_takes(&call) == Some(true))).then_some(())?;
        let operands: Vec<_> =
            inputs.iter().map(|input| input.map(|_| builder.constant(Tensor::scalar(0f32)))).collect();
        terms.extend(operands.iter().zip(inputs).filter_map(|(operand, &input)| operand.zip(input)));
        (call.expand(&operands, &mut builder).ok()?, call.infer().ok()?)
    };
    for line in builder.finish().steps() {
        match line {
            Line::Constant { tensor, output } => _ = terms.entry(*output).or_insert_with(|| claim.constant(tensor)),
            Line::Node { op, inputs, outputs } => {
                let inputs = inputs.iter().map(|input| terms.get(input.as_ref()?).copied()).collect();
                let made =
                    spell_out(claim, Action { op: op.clone(), opset, origin: None }, inputs, outputs.len(), None);
                terms.extend(outputs.iter().zip(made).filter_map(|(&output, term)| Some((output?, term))));
            }
            Line::Inline { .. } => return None,
        }
    }
    let result = |(slot, fact): (usize, &Fact)| {
        let term = *terms.get(results.get(slot)?.as_ref()?)?;
        let is_invented = |size: &Dim| matches!(size.as_symbol(), Some(&Symbol::Fresh(id)) if id >= first_invented);
        let agrees = |stated: &Dims, found: &[Dim]| {
            stated.len() == found.len()
                && stated.iter().zip(found).all(|(stated, found)| stated == found || is_invented(stated))
        };
        let keeps_shape =
            fact.shape.as_ref().is_none_or(|stated| claim.shape(term).is_some_and(|found| agrees(stated, found)));
        (!claim.is_on_new_side || keeps_shape).then_some(term)
    };
    inferred.iter().enumerate().map(result).collect()
}

/// The conditions on shapes that a kernel has, and its definition lacks.
fn kernel_takes(call: &Call) -> Option<bool> {
    let shape = |slot: usize| call.optional(slot)?.shape.as_deref();
    let has_shape = |slot: usize, wanted: &[Dim]| call.optional(slot).is_none() || shape(slot) == Some(wanted);
    let last_axis = || shape(0)?.last().map(std::slice::from_ref);
    Some(match call.op.name.strip_prefix("com.microsoft.").unwrap_or_default() {
        "FusedConv" if call.optional(3).is_some() => has_shape(3, call.infer().ok()?.first()?.shape.as_ref()?),
        "BiasGelu" | "FastGelu" if call.optional(1).is_some() => has_shape(1, last_axis()?),
        "SkipLayerNormalization" | "SkipSimplifiedLayerNormalization" => {
            has_shape(1, shape(0)?) && (2..5).all(|slot| last_axis().is_some_and(|last| has_shape(slot, last)))
        }
        name @ ("Attention" | "MultiHeadAttention") => {
            let [batch, queries, _] = shape(0)? else { return None };
            // Keys, new or past, have their length on the last axis but one.
            let length =
                |slot| call.optional(slot).map_or(Some(Dim::ZERO), |_| shape(slot)?.iter().rev().nth(1).cloned());
            let (operands, keys) =
                if name == "Attention" { (1, queries + length(4)?) } else { (3, length(1)? + length(6)?) };
            let is_full = |bias: &[Dim]| matches!(bias, [_, _, rows, columns] if (rows, columns) == (queries, &keys));
            (0..operands).all(|slot| shape(slot).and_then(<[Dim]>::first) == Some(batch))
                && (call.optional(5).is_none() || is_full(shape(5)?))
        }
        _ => true,
    })
}
