//! Which nodes must stay in float32, which must go to float16, and which may do either.

use serde::Serialize;

use super::demand::Demand;
use super::flow::Flow;
use super::risk::{Risk, Risks};
use crate::infer::{self, Facts};
use crate::ir::{Model, NodeId};
use crate::ops::{Role, Trait};
use crate::tensor::DType;

/// Why a node stays in float32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kept {
    /// The user named it.
    Requested,
    /// The operator is not known to take float16.
    Unsupported,
    /// It works on angles, ids, divisors or the like, whose digits or size float16 would lose.
    Sensitive,
    /// It reads a constant that is too large for float16, or carries such a value on.
    OutOfRange,
    /// Converting it would take more Casts.
    FewerCasts,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Need {
    Single(Kept),
    Half,
    Either,
}

/// The input slots whose type follows the node's precision. Shape, Size and Cast read any type.
pub(super) fn follows(model: &Model, node: NodeId, slot: usize) -> bool {
    !reads_any_type(model, node) && infer::entry(model, node).is_none_or(|op| !matches!(op.role(slot), Role::Scales))
}

pub(super) fn reads_any_type(model: &Model, node: NodeId) -> bool {
    model[node].op().is("Cast") || infer::entry(model, node).is_some_and(|op| matches!(op.role(0), Role::Measured))
}

/// Finds the needs of nodes.
pub(super) struct Survey<'a> {
    flow: Flow<'a>,
    demand: Demand,
    risks: Risks,
}

impl<'a> Survey<'a> {
    pub fn of(model: &'a Model, facts: &'a Facts) -> Survey<'a> {
        let flow = Flow::of(model, facts);
        let demand = Demand::of(&flow);
        Survey { risks: Risks::of(&flow, &demand), demand, flow }
    }

    pub fn need(&self, node: NodeId) -> Need {
        let flow @ Flow { model, facts, .. } = &self.flow;
        let Some(call) = facts.call(model, node).filter(|call| call.op.standard) else {
            return Need::Single(Kept::Unsupported);
        };
        match self.risks.at(flow, node) {
            Some(Risk::Filler | Risk::Amplified) => return Need::Single(Kept::OutOfRange),
            risk if risk.is_some() || self.demand.binds(flow, node) => return Need::Single(Kept::Sensitive),
            _ => {}
        }
        let is_typed =
            model[node].inputs().iter().chain(model[node].outputs()).flatten().all(|&v| facts.get(v).dtype.is_some());
        // The statistics that a normalization may return are float32 whatever its input.
        let has_statistics = call.op.has(Trait::Normalizes) && model[node].outputs().iter().flatten().count() > 1;
        let is_heavy = call.op.has_any(&[Trait::Bilinear, Trait::Gated]);
        let is_known = call.op.has(Trait::BearsFloat16) && (!call.takes(0, DType::F32) || call.takes(0, DType::F16));
        if !is_known || !is_typed || has_statistics {
            Need::Single(Kept::Unsupported)
        } else if is_heavy || (!reads_any_type(model, node) && flow.operands(node).any(|input| flow.is_weight(input))) {
            Need::Half
        } else {
            Need::Either
        }
    }
}
