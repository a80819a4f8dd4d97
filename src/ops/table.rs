//! The operator table's entries, and looking them up.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::claims::axes::AxisMap;
use super::claims::cost::Flops;
use super::claims::renumber::Renumber;
use super::claims::traits::Traits;
use super::prepared::Prepare;
use super::{Builder, Call, FAMILIES, Fact, Jump, Role};
use crate::error::Result;
use crate::ir::{Operator, ValueId, ValueList};
use crate::tensor::Tensor;
use graphwright_kernels::Activation;

/// The newest opset of the default domain whose meaning the table knows.
pub const NEWEST_OPSET: i64 = 29;

/// Gives a fact for each output; outputs left off the end are unknown.
pub type Infer = fn(&Call) -> Result<Vec<Fact>>;

/// Computes each output; unwanted outputs may be left off the end.
pub type Evaluate = fn(&Call) -> Result<Vec<Tensor>>;

/// Spells the operator out in standard ones, given its operands, and returns its outputs.
pub type Expand = fn(&Call, &[Option<ValueId>], &mut Builder) -> Result<ValueList>;

/// What passes may assume about an operator without knowing it by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Class {
    /// Nothing.
    General,
    /// One output, each element a function of the same element of input 0. Further inputs are scalar parameters.
    Unary,
    /// One output, each element a function of the same element of all inputs, after NumPy broadcasting.
    Broadcasting,
    /// The output holds input 0's elements in their order; only the shape may differ.
    Reshaping,
}

/// The value of an attribute that a node omits.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the variants are ONNX's attribute types")]
pub enum Fallback {
    Int(i64),
    Float(f32),
    String(&'static str),
}

/// One operator, from one opset until the next entry of the same name.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Op {
    /// The name, after its domain and a dot unless that is the default one.
    pub name: &'static str,
    /// The first opset in which this entry holds.
    pub since: i64,
    /// The inputs that must be present.
    pub min_inputs: usize,
    /// The number of input slots.
    pub max_inputs: usize,
    /// The attributes that have a default.
    pub defaults: &'static [(&'static str, Fallback)],
    /// What passes may assume.
    pub class: Class,
    /// Whether the first two inputs may be swapped without changing a bit of the result (NaN payloads aside).
    pub commutative: bool,
    /// Whether ONNX defines it. ONNX Runtime puts operators of its own in the default domain too.
    pub standard: bool,
    /// The least and the greatest result, whatever the operands.
    pub(crate) range: Option<(f64, f64)>,
    pub(super) traits: Traits,
    pub(super) roles: &'static [Role],
    pub(super) flops: Option<Flops>,
    pub(super) axes: Option<AxisMap>,
    pub(super) renumber: Option<Renumber>,
    pub(super) jump: Option<fn(&Call, usize) -> Option<Jump>>,
    pub(super) activation: Option<fn(&Call) -> Option<Activation>>,
    pub(super) infer: Option<Infer>,
    pub(super) evaluate: Option<Evaluate>,
    pub(super) prepare: Option<Prepare>,
    pub(super) expand: Option<Expand>,
    pub(super) random: Option<fn(&Call) -> bool>,
}

impl Op {
    /// A pure, standard operator of one input, about which nothing more is known yet.
    pub(crate) const fn new(name: &'static str, since: i64) -> Op {
        Op {
            name,
            since,
            min_inputs: 1,
            max_inputs: 1,
            defaults: &[],
            class: Class::General,
            commutative: false,
            standard: true,
            range: None,
            traits: Traits::NONE,
            roles: &[],
            flops: None,
            axes: None,
            renumber: None,
            jump: None,
            activation: None,
            infer: None,
            evaluate: None,
            prepare: None,
            expand: None,
            random: None,
        }
    }

    /// The same entry from a later opset on, as the base for what changed there.
    pub(crate) const fn since(self, since: i64) -> Op {
        Op { since, ..self }
    }

    pub(crate) const fn inputs(self, min_inputs: usize, max_inputs: usize) -> Op {
        Op { min_inputs, max_inputs, ..self }
    }

    pub(crate) const fn defaults(self, defaults: &'static [(&'static str, Fallback)]) -> Op {
        Op { defaults, ..self }
    }

    pub(crate) const fn class(self, class: Class) -> Op {
        Op { class, ..self }
    }

    pub(crate) const fn commutative(self) -> Op {
        Op { commutative: true, ..self }
    }

    pub(crate) const fn nonstandard(self) -> Op {
        Op { standard: false, ..self }
    }

    pub(crate) const fn infer(self, infer: Infer) -> Op {
        Op { infer: Some(infer), ..self }
    }

    pub(crate) const fn evaluate(self, evaluate: Evaluate) -> Op {
        Op { evaluate: Some(evaluate), ..self }
    }

    pub(crate) const fn expand(self, expand: Expand) -> Op {
        Op { expand: Some(expand), ..self }
    }

    pub(super) const fn range(self, least: f64, greatest: f64) -> Op {
        Op { range: Some((least, greatest)), ..self }
    }

    /// Says that the operator adds its second input, if it has one, to its first, and applies this activation.
    pub(super) const fn activation(self, activation: fn(&Call) -> Option<Activation>) -> Op {
        Op { activation: Some(activation), ..self }
    }

    /// Marks the calls that may draw random numbers.
    pub(crate) const fn random(self, when: fn(&Call) -> bool) -> Op {
        Op { random: Some(when), ..self }
    }

    /// Whether [`Call::evaluate`] is implemented.
    pub fn can_evaluate(&self) -> bool {
        self.evaluate.is_some()
    }

    /// Whether [`Call::expand`] is implemented.
    pub fn can_expand(&self) -> bool {
        self.expand.is_some()
    }

    /// The default of an attribute.
    pub fn default_of(&self, attribute: &str) -> Option<Fallback> {
        self.defaults.iter().find(|(name, _)| *name == attribute).map(|&(_, value)| value)
    }
}

/// Every entry, of every opset and domain.
pub(crate) fn entries() -> impl Iterator<Item = &'static Op> {
    FAMILIES.iter().copied().flatten()
}

/// Entries by `op_type`, in every domain.
static TABLE: LazyLock<FxHashMap<&str, Vec<&Op>>> = LazyLock::new(|| {
    let mut table = FxHashMap::<_, Vec<_>>::default();
    for op in entries() {
        table.entry(op.name.rsplit_once('.').map_or(op.name, |(_, op_type)| op_type)).or_default().push(op);
    }
    table
});

fn versions(operator: &Operator) -> impl Iterator<Item = &'static Op> {
    TABLE.get(operator.op_type.as_str()).into_iter().flatten().copied().filter(|op| operator.is(op.name))
}

/// The meaning of an operator at a version of its domain. An opset from the future has no known meanings.
pub fn lookup(operator: &Operator, opset: i64) -> Option<&'static Op> {
    if operator.domain().is_empty() && opset > NEWEST_OPSET {
        return None;
    }
    versions(operator).filter(|op| op.since <= opset).max_by_key(|op| op.since)
}

/// The first opset in which ONNX defines an operator.
pub fn first_opset(operator: &Operator) -> Option<i64> {
    versions(operator).filter(|op| op.standard).map(|op| op.since).min()
}
