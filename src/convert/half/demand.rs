//! Looking back from the readers that cannot bear a rounded operand.
//!
//! An angle, an index or one side of a comparison needs all its digits, and a divisor must not vanish. So does
//! whatever they are computed from, back to the nearest trained layer.

use half::f16;
use rustc_hash::FxHashSet;

use super::flow::Flow;
use crate::ir::{NodeId, ValueId};
use crate::ops::{Role, Trait};
use crate::tensor::DType;

/// Dividing by less than this takes everyday numbers past float16's range.
const SMALL_DIVISOR: f32 = 1.0 / 1024.0;

/// Beside a smaller epsilon than this, float16 cannot tell small variances apart.
const SMALL_EPSILON: f32 = 1e-6;

pub(super) fn overflows(magnitude: f32) -> bool {
    magnitude > f16::MAX.to_f32()
}

pub(super) fn vanishes(magnitude: f32) -> bool {
    magnitude > 0.0 && magnitude < f16::MIN_POSITIVE.to_f32()
}

pub(super) fn is_small_divisor(magnitude: f32) -> bool {
    magnitude > 0.0 && magnitude < SMALL_DIVISOR
}

/// The values that must not be rounded on the way to their readers.
pub(super) struct Demand {
    /// Those whose every digit counts.
    digits: FxHashSet<ValueId>,
    /// Those whose size counts, however small it is.
    pub divisors: FxHashSet<ValueId>,
}

impl Demand {
    pub fn of(flow: &Flow) -> Demand {
        let nodes = flow.model.all_nodes();
        let digits = nodes.iter().flat_map(|&node| deciding_operands(flow, node)).collect();
        let divisors = nodes.iter().filter_map(|&node| divisor(flow, node)).collect();
        let keeps_digits = |node| !flow.is_layer(node) && !flow.has(node, &[Trait::Normalizes]);
        Demand {
            digits: flow.upstream(digits, keeps_digits),
            divisors: flow.upstream(divisors, |node| keeps_digits(node) && !hides_small_operands(flow, node)),
        }
    }

    /// Whether a node reads such a value, or computes one.
    pub fn binds(&self, flow: &Flow, node: NodeId) -> bool {
        let is_wanted = |value: &ValueId| self.digits.contains(value) || self.divisors.contains(value);
        decides(flow, node)
            || divisor(flow, node).is_some()
            || amplified(flow, node).is_some()
            || (!flow.is_layer(node) && flow.model[node].outputs().iter().flatten().any(is_wanted))
    }
}

/// Whether the last digit of any operand can change a node's result entirely.
fn decides(flow: &Flow, node: NodeId) -> bool {
    flow.has(node, &[Trait::Steps, Trait::Compares]) || flow.roles(node).any(|(role, _)| matches!(role, Role::Angle))
}

fn deciding_operands(flow: &Flow, node: NodeId) -> Vec<ValueId> {
    let gives_float = |result| flow.facts.get(result).dtype.is_some_and(|dtype| dtype.is_float());
    let truncates = flow.has(node, &[Trait::Converts]) && !flow.model[node].output(0).is_some_and(gives_float);
    if truncates || decides(flow, node) {
        return flow.operands(node).collect();
    }
    let Some(call) = flow.facts.call(flow.model, node) else { return Vec::new() };
    let is_position = |&slot: &usize| {
        matches!(call.op.role(slot), Role::Index(_) | Role::Size | Role::Scales | Role::Coordinates)
            && call.takes(slot, DType::F32)
    };
    let positions = (0..call.inputs.len()).filter(is_position).filter_map(|slot| flow.model[node].input(slot));
    positions.chain(amplified(flow, node)).collect()
}

/// The operand that a node scales up by more than float16's range, which makes its smallest elements count.
pub(super) fn amplified(flow: &Flow, node: NodeId) -> Option<ValueId> {
    let (op, (a, b)) = (flow.model[node].op(), flow.model[node].input(0).zip(flow.model[node].input(1))?);
    if op.is("Mul") {
        [(a, b), (b, a)].into_iter().find(|&(_, factor)| flow.holds(factor, overflows)).map(|(other, _)| other)
    } else {
        (op.is("Div") && flow.holds(b, vanishes)).then_some(a)
    }
}

/// The operand near whose zero a node's result is steep, unless it is a constant that keeps away from there.
fn divisor(flow: &Flow, node: NodeId) -> Option<ValueId> {
    let (op, input) = (flow.model[node].op(), |slot| flow.model[node].input(slot));
    let is_at_least_one = |exponent| {
        let numbers = flow.facts.get(exponent).constant().and_then(|tensor| tensor.to_f64s().ok());
        numbers.is_some_and(|numbers| numbers.iter().all(|&number| number >= 1.0))
    };
    let operand = if let Some((_, divisor)) = flow.roles(node).find(|(role, _)| matches!(role, Role::Divisor)) {
        divisor
    } else if flow.has(node, &[Trait::SteepAtZero]) || (op.is("Pow") && !is_at_least_one(input(1)?)) {
        input(0)?
    } else if op.is("BatchNormalization") && op.attributes.float("epsilon").ok()?? < SMALL_EPSILON {
        input(4)?
    } else {
        return None;
    };
    (flow.facts.get(operand).constant().is_none() || flow.holds(operand, is_small_divisor)).then_some(operand)
}

/// Whether a node's result is a statistic of many elements, or else is small without its operand being so.
fn hides_small_operands(flow: &Flow, node: NodeId) -> bool {
    let (op, input) = (flow.model[node].op(), |slot| flow.model[node].input(slot));
    flow.has(node, &[Trait::Reduces, Trait::StaysSmall]) || op.is("Exp") || op.is("Pow") || {
        op.is("Mul") && input(0) == input(1)
    }
}
