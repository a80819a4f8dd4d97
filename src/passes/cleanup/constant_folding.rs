//! ```text
//! c = Add(a, b), with a and b constant   =>   a constant c
//! ```
//!
//! Any node that the evaluator can run is folded, and so is a value that inference alone has settled, such as
//! the Shape of a static tensor. A step that is too large to store, a big ConstantOfShape for one, is still
//! folded through when what follows it is small.
//!
//! It leaves alone random operators, initializers that a caller may override, and weights that are stored in
//! a narrow type on purpose. The driver holds it to the growth budget and to a limit on work, and never stores a shared
//! weight twice. Integer results and IEEE arithmetic are exact. The last bits of a Log or of a long sum differ between
//! runtimes, so those stay unfolded where a last bit could become a whole step.

use rustc_hash::FxHashSet;

use crate::exec::{self, Budget};
use crate::ops::{Fact, Jump, Trait};
use crate::rewrite::{Answer, Match, Node, OrMiss, Pass, Roots, Rule, Value, WEIGHT_BYTES, decline, matching, require};
use crate::tensor::Tensor;

pub const PASS: Pass =
    Pass::rounding("constant-folding", "Computes what depends on constants only", &[Rule::new(Roots::Any, fold)]);

/// How many unfolded steps may lie between a node and its constants.
const MAX_DEPTH: usize = 3;

/// The largest result that is computed only to be folded through, and the most that a constant loop may hold.
const MAX_PASSING_BYTES: usize = 64 << 20;

const MAX_LOOP_ITERATIONS: usize = 10_000;

fn fold(node: Node) -> Answer {
    // The copy that gives a constant an output's name would be folded for ever.
    matching!(!node.is("Identity") && node.outputs().any(Value::is_used));
    let inferred = node.outputs().filter(|output| output.is_used()).all(Value::is_constant);
    let results = if inferred {
        let slots = 0..node.model()[node.id].outputs().len();
        slots.map(|slot| node.output_at(slot)?.fact().constant().cloned()).collect()
    } else {
        let (read, written) = (stored_bytes(node).or_miss()?, result_bytes(node));
        check_foldable(node)?;
        node.afford(written)?;
        node.compute(read.saturating_add(written), || evaluate(node))?.into_iter().map(Some).collect::<Vec<_>>()
    };
    let mut patch = node.patch();
    patch.keeps_what_matters();
    for (slot, tensor) in results.into_iter().enumerate() {
        if let (Some(output), Some(tensor)) = (node.output_at(slot).filter(|output| output.is_used()), tensor) {
            let constant = patch.constant(tensor);
            patch.replace(output, constant);
        }
    }
    Ok(patch)
}

/// The size of the stored constants that a node is computed from; `None` if it needs anything else.
fn stored_bytes(node: Node) -> Option<usize> {
    let mut constants = FxHashSet::default();
    let mut steps = vec![node.id];
    // Level by level, so that a step that is read a thousand times is looked at once.
    for _ in 0..=MAX_DEPTH {
        for step in std::mem::take(&mut steps).into_iter().map(|step| node.node(step)) {
            for value in step.inputs() {
                if value.is_stored() {
                    constants.insert(value.id);
                } else {
                    steps.push(value.producer().filter(|step| may_pass_through(*step))?.id);
                }
            }
            for captured in node.model().captures(step.id) {
                constants.insert(node.value(captured).is_stored().then_some(captured)?);
            }
        }
        steps.sort_unstable();
        steps.dedup();
    }
    let sizes = constants.into_iter().filter_map(|constant| byte_len(node.value(constant).fact()));
    steps.is_empty().then(|| sizes.fold(0, usize::saturating_add))
}

/// A QuantizeLinear is folded by itself or not at all, so that the driver can keep it in its place.
fn may_pass_through(step: Node) -> bool {
    step.entry().is_some() && !dequantizes(step) && step.op().op_type != "QuantizeLinear"
}

/// DequantizeLinear, or a Cast that widens a weight.
fn dequantizes(node: Node) -> bool {
    let bytes = |value: Option<Value>| value.and_then(|value| byte_len(value.fact())).unwrap_or(0) as u64;
    let (stored, widened) = (bytes(node.optional(0)), bytes(node.output_at(0)));
    node.op().op_type == "DequantizeLinear" || (node.is("Cast") && stored >= WEIGHT_BYTES && widened > stored)
}

fn check_foldable(node: Node) -> Match<()> {
    require!(node.entry().is_some(), "{} is not an operator that the evaluator knows", node.op());
    require!(node.is_pure(), "{node} may give another result in each run");
    require!(!dequantizes(node), "{node} widens weights that are stored narrow on purpose");
    Ok(())
}

fn byte_len(fact: &Fact) -> Option<usize> {
    let count = fact.static_shape()?.iter().fold(1, |count: usize, &size| count.saturating_mul(size));
    Some(count.saturating_mul(fact.dtype?.bits().unwrap_or(8)) / 8)
}

fn result_bytes(node: Node) -> usize {
    node.outputs().filter_map(|output| byte_len(output.fact())).fold(0, usize::saturating_add)
}

fn evaluate(node: Node) -> Match<Vec<Tensor>> {
    if node.op().attributes.graphs().next().is_some() {
        node.model().dependencies(node.id).try_for_each(|value| node.value(value).constant().map(drop))?;
        check_bodies(node)?;
        return Ok(exec::evaluate_node(node.model(), node.id, Budget::new(MAX_LOOP_ITERATIONS, MAX_PASSING_BYTES))?);
    }
    let operands = node.input_slots().iter().map(|slot| slot.map(|id| operand(node.value(id))).transpose());
    let operands: Vec<Option<Fact>> = operands.collect::<Match<_>>()?;
    let mut call = node.call()?;
    call.inputs = operands.iter().map(Option::as_ref).collect();
    let results = call.evaluate()?;
    tolerates_rounding(node).or_else(|miss| if call.is_reproducible(&results) { Ok(()) } else { Err(miss) })?;
    Ok(results)
}

/// Evaluation keeps zeros and their signs, so poles are safe.
fn tolerates_rounding(node: Node) -> Match<()> {
    node.outputs().try_for_each(|output| output.tolerates(&[Jump::Step, Jump::Tie]))
}

/// What happens inside a subgraph is not seen step by step, so its operators must be exact on any operands.
fn check_bodies(node: Node) -> Match<()> {
    let inner = node.op().attributes.graphs().flat_map(|body| node.model().nested_nodes(body)).map(|id| node.node(id));
    let is_exact = |step: &Node| step.has(Trait::Exact) || step.has(Trait::RoundsOnce);
    inner.filter(|step| !is_exact(step)).try_for_each(tolerates_rounding)
}

fn operand(value: Value) -> Match<Fact> {
    let Some(step) = value.producer().filter(|_| !value.is_constant()) else {
        return Ok(value.constant()?.clone().into());
    };
    check_foldable(step)?;
    require!(result_bytes(step) <= MAX_PASSING_BYTES, "{value} is too large to compute ahead of time");
    let slot = step.model()[step.id].outputs().iter().position(|&output| output == Some(value.id)).or_miss()?;
    evaluate(step)?.into_iter().nth(slot).map(Fact::from).ok_or_else(|| decline!("{value} cannot be evaluated"))
}
