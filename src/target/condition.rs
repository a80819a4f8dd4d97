//! What a runtime may need of a node before it runs it.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::infer::Facts;
use crate::ir::{AttrValue, Model, NodeId, Operator, ValueId};
use crate::ops::{Fact, ValueType};
use crate::tensor::DType;

/// A node of a model, or one that a rule proposes, with what is known about its operands.
pub(crate) struct Usage<'a> {
    pub op: &'a Operator,
    /// The version of the operator's domain.
    pub opset: i64,
    pub inputs: SmallVec<[Option<&'a Fact>; 4]>,
    pub outputs: SmallVec<[Option<&'a Fact>; 4]>,
}

impl<'a> Usage<'a> {
    /// A node of a model, in whichever graph or function it is.
    pub fn of(model: &'a Model, facts: &'a Facts, node: NodeId) -> Usage<'a> {
        let (node, facts_of) =
            (&model[node], |ids: &[Option<ValueId>]| ids.iter().map(|id| Some(facts.get((*id)?))).collect());
        let opset = crate::infer::opsets_of(model, node.graph()).version(node.op().domain()).unwrap_or(1);
        Usage { op: node.op(), opset, inputs: facts_of(node.inputs()), outputs: facts_of(node.outputs()) }
    }

    /// Whether it only computes sizes, which ONNX Runtime keeps on the CPU whatever the provider.
    pub fn computes_sizes(&self) -> bool {
        let is_short_list = |fact: &&Fact| fact.rank().is_some_and(|rank| rank <= 1);
        let is_size = |fact: &&Fact| is_short_list(fact) && matches!(fact.dtype, Some(DType::I64 | DType::Bool));
        self.outputs.iter().flatten().all(is_size) && self.inputs.iter().flatten().all(is_size)
    }

    fn input(&self, slot: usize) -> Option<&'a Fact> {
        self.inputs.get(slot).copied().flatten()
    }
}

/// One demand on a node. What is unknown about the node is taken to meet it.
#[derive(Clone, Debug)]
pub(super) enum Condition {
    /// `in0=float,double`: the element types of an input.
    InputType(usize, Vec<DType>),
    /// `out0=int8`: the element types of an output.
    OutputType(usize, Vec<DType>),
    /// `rank0=3,4`: the ranks of an input.
    Rank(usize, Vec<usize>),
    /// `constant=1,2`: inputs that are constants, if they are present.
    Constant(Vec<usize>),
    /// `without=4,5`: inputs that are absent.
    Without(Vec<usize>),
    /// `outputs=1`: how many outputs there may be.
    Outputs(usize),
    /// `@mode=linear,nearest`: the values of an attribute or of each of its elements, if it is given.
    Attribute(&'static str, Vec<&'static str>),
}

impl Condition {
    pub fn parse(word: &'static str, groups: &Groups) -> Option<Condition> {
        let (key, values) = word.split_once('=')?;
        let numbers = || values.split(',').map(|number| number.parse().ok()).collect::<Option<Vec<usize>>>();
        if let Some(name) = key.strip_prefix('@') {
            return Some(Condition::Attribute(name, values.split(',').collect()));
        }
        let (kind, slot) = key.split_at(key.find(|c: char| c.is_ascii_digit()).unwrap_or(key.len()));
        Some(match kind {
            "in" => Condition::InputType(slot.parse().ok()?, groups.types(values)?),
            "out" => Condition::OutputType(slot.parse().ok()?, groups.types(values)?),
            "rank" => Condition::Rank(slot.parse().ok()?, numbers()?),
            "constant" => Condition::Constant(numbers()?),
            "without" => Condition::Without(numbers()?),
            "outputs" => Condition::Outputs(values.parse().ok()?),
            _ => return None,
        })
    }

    /// How a node breaks the condition, in words that follow the operator's name. `is_among` compares types.
    pub fn breach(&self, usage: &Usage, is_among: &dyn Fn(DType, &[DType]) -> bool) -> Option<String> {
        let other_type = |fact: Option<&Fact>, types: &[DType]| {
            ValueType::of(fact?)?.element.filter(|&dtype| !is_among(dtype, types))
        };
        match self {
            Condition::InputType(slot, types) => other_type(usage.input(*slot), types).map(|ty| format!("for {ty}")),
            Condition::OutputType(slot, types) => {
                other_type(*usage.outputs.get(*slot)?, types).map(|ty| format!("that gives {ty}"))
            }
            Condition::Rank(slot, ranks) => {
                let rank = usage.input(*slot)?.rank().filter(|rank| !ranks.contains(rank))?;
                Some(format!("whose input {slot} has rank {rank}"))
            }
            Condition::Constant(slots) => {
                let varies = |slot: &&usize| usage.input(**slot).is_some_and(|fact| fact.constant().is_none());
                slots.iter().find(varies).map(|slot| format!("whose input {slot} is not a constant"))
            }
            Condition::Without(slots) => {
                slots.iter().find(|&&slot| usage.input(slot).is_some()).map(|slot| format!("with an input {slot}"))
            }
            Condition::Outputs(count) => usage
                .outputs
                .iter()
                .rposition(Option::is_some)
                .filter(|slot| slot >= count)
                .map(|slot| format!("with an output {slot}")),
            Condition::Attribute(name, allowed) => {
                let given = spelled(usage.op.attributes.get(name)?);
                given
                    .iter()
                    .find(|value| !allowed.contains(&value.as_str()))
                    .map(|value| format!("with {name} = {value}"))
            }
        }
    }
}

fn spelled(value: &AttrValue) -> Vec<String> {
    match value {
        AttrValue::Int(number) => vec![number.to_string()],
        AttrValue::Float(number) => vec![number.to_string()],
        AttrValue::String(text) => vec![String::from_utf8_lossy(text).into_owned()],
        AttrValue::Ints(numbers) => numbers.iter().map(i64::to_string).collect(),
        _ => Vec::new(),
    }
}

/// A table's names for several element types.
#[derive(Default)]
pub(super) struct Groups(FxHashMap<&'static str, Vec<DType>>);

impl Groups {
    pub fn define(&mut self, name: &'static str, members: &str) -> Option<()> {
        self.0.insert(name, self.types(members)?);
        Some(())
    }

    /// Reads types and groups with commas between them.
    pub fn types(&self, names: &str) -> Option<Vec<DType>> {
        let members = |name| self.0.get(name).cloned().or_else(|| Some(vec![DType::from_name(name)?]));
        names.split_terminator(',').map(members).collect::<Option<Vec<_>>>().map(|groups| groups.concat())
    }
}
