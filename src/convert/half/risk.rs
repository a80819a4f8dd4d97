//! Looking ahead from the values that float16 cannot hold, until an operator makes ordinary data of them.

use half::f16;
use rustc_hash::FxHashMap;

use super::demand::{Demand, amplified, is_small_divisor, overflows, vanishes};
use super::flow::{Flow, any_magnitude};
use crate::ir::{NodeId, ValueId};
use crate::ops::Trait;
use crate::tensor::{DType, Tensor};

/// Up to here, float16 holds every whole number.
const EXACT_UP_TO: f32 = 2048.0;

/// Why a value must not pass through float16. Each risk lasts longer than the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Risk {
    /// It stems from a constant that is too small.
    Tiny,
    /// It is a sum, a power or the like. Scaling other data by it is taken to normalize that data.
    Statistic,
    /// It holds ids, positions or sizes, until it scales trained features.
    Count,
    /// It holds a constant that is too large, such as a mask's filler.
    Filler,
    /// It was multiplied by such a constant, and so are the results of the layers that read it.
    Amplified,
}

/// The risks of a model's values.
pub(super) struct Risks(FxHashMap<ValueId, Risk>);

impl Risks {
    pub fn of(flow: &Flow, demand: &Demand) -> Risks {
        let trained = flow.downstream(
            |value| flow.is_weight(value).then_some(()),
            |node, trained| {
                (flow.is_layer(node) || flow.operands(node).any(|operand| trained.contains_key(&operand))).then_some(())
            },
        );
        Risks(flow.downstream(
            |value| of_constant(flow.stored(value)?, demand.divisors.contains(&value)),
            |node, risks| passed_on(flow, node, risks, &trained),
        ))
    }

    /// The greatest risk in what a node reads or computes.
    pub fn at(&self, flow: &Flow, node: NodeId) -> Option<Risk> {
        within(flow, node, &self.0)
    }
}

/// Weights have tiny elements all the time, so a single one counts only in a divisor.
fn of_constant(tensor: &Tensor, is_divisor: bool) -> Option<Risk> {
    let holds = |test: fn(f32) -> bool| any_magnitude(tensor, test);
    if holds(|size| size > EXACT_UP_TO && f16::from_f32(size).to_f32() != size) {
        return Some(if holds(overflows) { Risk::Filler } else { Risk::Count });
    }
    let is_all_tiny = !holds(|size| size >= f16::MIN_POSITIVE.to_f32()) && holds(vanishes);
    (is_all_tiny || (is_divisor && holds(is_small_divisor))).then_some(Risk::Tiny)
}

fn within(flow: &Flow, node: NodeId, risks: &FxHashMap<ValueId, Risk>) -> Option<Risk> {
    let inherited = flow.operands(node).filter_map(|operand| risks.get(&operand).copied()).max();
    let reads_statistic = || {
        flow.operands(node)
            .filter_map(|operand| flow.model[operand].producer())
            .any(|node| flow.has(node, &[Trait::Reduces]))
    };
    // An epsilon that is added to a statistic is a part of it.
    let inherited = if inherited == Some(Risk::Tiny) && reads_statistic() { Some(Risk::Statistic) } else { inherited };
    inherited.max(created(flow, node))
}

fn created(flow: &Flow, node: NodeId) -> Option<Risk> {
    let (op, input) = (flow.model[node].op(), |slot| flow.model[node].input(slot));
    let has_huge_weight = || flow.operands(node).any(|operand| flow.holds(operand, overflows));
    if amplified(flow, node).is_some() || (flow.has(node, &[Trait::Bilinear]) && has_huge_weight()) {
        Some(Risk::Amplified)
    } else if flow.has(node, &[Trait::Converts]) {
        match flow.facts.get(input(0)?).dtype? {
            DType::F32 | DType::F64 => Some(Risk::Statistic),
            from => (!from.is_float() && from.bits() > Some(8)).then_some(Risk::Count),
        }
    } else if op.is("Range") {
        Some(Risk::Count)
    } else if op.is("ConstantOfShape") {
        of_constant(op.attributes.tensor("value").ok()??, true)
    } else {
        (flow.has(node, &[Trait::Grows, Trait::Steps]) || (op.is("Mul") && input(0) == input(1)))
            .then_some(Risk::Statistic)
    }
}

fn passed_on(
    flow: &Flow,
    node: NodeId,
    risks: &FxHashMap<ValueId, Risk>,
    trained: &FxHashMap<ValueId, ()>,
) -> Option<Risk> {
    let (op, risk) = (flow.model[node].op(), within(flow, node, risks)?);
    let ends_any = flow.has(node, &[Trait::StaysSmall, Trait::Gated]) || op.is("BatchNormalization");
    if ends_any || !op.domain().is_empty() {
        return None;
    }
    if flow.has(node, &[Trait::Bilinear]) {
        return (risk == Risk::Amplified || (risk == Risk::Count && !flow.is_layer(node))).then_some(risk);
    }
    let computed = || flow.operands(node).filter(|&operand| flow.stored(operand).is_none());
    let scales = |is_data: &dyn Fn(ValueId) -> bool| {
        (op.is("Mul") || op.is("Div"))
            && computed().any(|operand| risks.contains_key(&operand))
            && computed().any(|operand| !risks.contains_key(&operand) && is_data(operand))
    };
    match risk {
        Risk::Statistic if scales(&|_| true) => None,
        Risk::Count if scales(&|operand| trained.contains_key(&operand)) => None,
        // A Softmax that is spelled out turns a mask's filler into zeros.
        Risk::Amplified if op.is("Exp") => Some(Risk::Filler),
        _ => Some(risk),
    }
}
