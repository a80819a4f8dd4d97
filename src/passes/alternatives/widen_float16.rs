//! ```text
//! y = Op(x: float16)   =>   y = Cast<float16>(Op(Cast<float>(x)))
//! ```
//!
//! A CPU has few float16 kernels, so its runtime casts back and forth around the others. Widening every node at once
//! leaves Casts only at the edges of each island, and lets fusions for float32 fire. The weights take twice the bytes,
//! except for tables that are only looked up.
//!
//! The results are those of the same arithmetic with fewer roundings.

use crate::ir::ValueId;
use crate::ops::{Fact, Trait};
use crate::rewrite::{
    Answer, EVERY_LAYER, Form, Match, Node, OrMiss, Pass, Patch, Roots, Rule, Value, matching, require,
};
use crate::tensor::{DType, Tensor};

pub const PASS: Pass = Pass::rounding(
    "widen-float16",
    "Computes the float16 parts of a model in float32",
    &[Rule::on(&["Cast"], skip_round_trip), Rule::new(Roots::Any, widen)],
)
.offering_alternatives();

fn is_half(value: Value) -> bool {
    value.fact().dtype == Some(DType::F16)
}

fn choose(node: Node) -> Match<()> {
    node.choose_for(EVERY_LAYER, &PASS, [Form { form: "float32", is_promising: true }]).map(drop)
}

/// The float32 value that a float16 one was rounded from.
fn source_of(half: Value<'_>) -> Option<Value<'_>> {
    half.made_by("Cast").ok()?.optional(0).filter(|source| source.fact().dtype == Some(DType::F32))
}

fn skip_round_trip(cast: Node) -> Answer {
    let x = cast.input(0)?;
    matching!(is_half(x) && cast.output()?.dtype()? == DType::F32);
    let source = source_of(x).or_miss()?;
    choose(cast)?;
    cast.forward(source)
}

fn widen(node: Node) -> Answer {
    matching!(node.inputs().any(is_half) && node.outputs().any(is_half) && node.is_pure());
    // An Identity that is left tells two outputs apart, and would come back as soon as their Casts were merged.
    matching!(!node.is("Cast") && !node.is("Identity") && node.op().attributes.graphs().next().is_none());
    require!(node.inputs().all(|input| input.fact().dtype.is_some()), "the type of one of its inputs is unknown");
    let follows_float32 = node.inputs().any(|input| source_of(input).is_some());
    require!(
        follows_float32 || !node.has(Trait::Exact),
        "it only moves or selects elements, which is cheaper in float16"
    );
    // An operator that names its type in an attribute, or takes it from an integer, would not follow its inputs.
    let widened = |value: Value| {
        let fact = value.fact();
        if is_half(value) { Fact::new(Some(DType::F32), fact.shape.clone()) } else { fact.clone() }
    };
    let facts: Vec<_> = (0..node.input_slots().len()).map(|slot| node.optional(slot).map(widened)).collect();
    let inferred = node.call()?.with_inputs(facts.iter().map(Option::as_ref)).infer()?;
    require!(inferred.iter().all(|fact| fact.dtype != Some(DType::F16)), "its result is float16 whatever it reads");
    choose(node)?;

    let mut patch = node.patch();
    patch.exempt_from_budget();
    let mut changes = Vec::new();
    for slot in 0..node.input_slots().len() {
        if let Some(input) = node.optional(slot).filter(|&input| is_half(input)) {
            changes.push((slot, as_float(&mut patch, input)?));
        }
    }
    let mut results = patch.copy(node, &changes);
    for (slot, result) in results.iter_mut().enumerate() {
        if node.output_at(slot).is_some_and(is_half) {
            *result = result.map(|result| patch.cast(result, DType::F16));
        }
    }
    patch.replace_outputs(node, results);
    Ok(patch)
}

fn as_float(patch: &mut Patch, half: Value) -> Match<ValueId> {
    Ok(match (half.fact().constant(), source_of(half)) {
        (Some(tensor), _) => patch.constant(Tensor::from_f64s(DType::F32, tensor.shape(), &tensor.to_f64s()?)?),
        (_, Some(source)) => source.id,
        _ => patch.cast(half.id, DType::F32),
    })
}
