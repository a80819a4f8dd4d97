//! Checking that an operator accepts its operands' types in the target opset.

use std::fmt;

use rustc_hash::{FxHashMap, FxHashSet};

use super::history::{self, Form, Slot, TypeChange};
use crate::error::{Result, unsupported};
use crate::infer::Facts;
use crate::ir::{GraphId, Model, NodeId, Type, TypeKind, ValueId};
use crate::ops::{Content, Fact};
use crate::tensor::DType;

/// The types of a model's values: inferred, or else declared.
pub(super) struct Types<'a> {
    model: &'a Model,
    facts: &'a Facts,
    declared: FxHashMap<(GraphId, &'a str), &'a Type>,
    /// Every type that occurs anywhere.
    pub present: FxHashSet<Form>,
}

impl<'a> Types<'a> {
    pub fn of(model: &'a Model, facts: &'a Facts) -> Types<'a> {
        let mut types = Types { model, facts, declared: FxHashMap::default(), present: FxHashSet::default() };
        for graph in model.roots().flat_map(|root| model.nested_graphs(root)) {
            let ports = model[graph].inputs().iter().chain(model[graph].outputs());
            let noted = model[graph].value_info.iter().map(|(name, info)| (name, info));
            for (name, info) in noted.chain(ports.map(|port| (&model[port.value()].name, &port.info))) {
                types.declared.extend(info.ty.as_ref().map(|ty| ((graph, name.as_str()), ty)));
            }
            for value in model.values(graph) {
                let forms = types.forms(value);
                types.present.extend(forms);
            }
        }
        types
    }

    /// A value's containers and element type, as far as they are known.
    fn forms(&self, value: ValueId) -> Vec<Form> {
        let (inferred, value) = (inferred_forms(self.facts.get(value)), &self.model[value]);
        match self.declared.get(&(value.graph(), value.name.as_str())) {
            Some(declared) if inferred.is_empty() => declared_forms(declared),
            _ => inferred,
        }
    }

    /// Checks a node that was valid in opset `source`.
    pub fn check(&self, node: NodeId, source: i64, target: i64) -> Result<()> {
        for version in history::versions(&self.model[node].op().op_type) {
            let is_missing = |change: &&TypeChange| match change.is_gain {
                true => target < version.opset && version.opset <= source,
                false => source < version.opset && version.opset <= target,
            };
            for change in version.types.iter().filter(is_missing) {
                for value in change.slots.iter().flat_map(|&slot| self.values(node, slot)) {
                    self.check_value(value, change, version.opset)?;
                }
            }
        }
        Ok(())
    }

    fn values(&self, node: NodeId, slot: Slot) -> impl Iterator<Item = ValueId> {
        let all = if slot.is_output { self.model[node].outputs() } else { self.model[node].inputs() };
        all.iter().skip(slot.index).take(if slot.is_variadic { usize::MAX } else { 1 }).flatten().copied()
    }

    fn check_value(&self, value: ValueId, change: &TypeChange, opset: i64) -> Result<()> {
        let (forms, when) = (self.forms(value), if change.is_gain { "from" } else { "before" });
        if let Some(form) = forms.iter().find(|form| change.types.contains(form)) {
            return Err(unsupported!("it takes {form} only {when} opset {opset}"));
        }
        // A value of unknown type is not suspected of a rare one that the model has nowhere.
        let is_likely =
            |form: &&Form| self.present.contains(form) || matches!(form, Form::Element(dtype) if is_everyday(*dtype));
        match change.types.iter().find(is_likely) {
            Some(form) if forms.is_empty() => {
                Err(unsupported!("an operand's type is unknown, and it takes {form} only {when} opset {opset}"))
            }
            _ => Ok(()),
        }
    }
}

fn is_everyday(dtype: DType) -> bool {
    matches!(dtype, DType::F32 | DType::F16 | DType::I32 | DType::I64 | DType::Bool)
}

fn inferred_forms(fact: &Fact) -> Vec<Form> {
    let (container, inner) = match &fact.content {
        Content::Sequence(items) => (Form::Sequence, items.first()),
        Content::SequenceOf(item) => (Form::Sequence, Some(&**item)),
        Content::Optional(item) => (Form::Optional, Some(&**item)),
        _ => return fact.dtype.map(Form::Element).into_iter().collect(),
    };
    inner.into_iter().flat_map(inferred_forms).chain([container]).collect()
}

fn declared_forms(ty: &Type) -> Vec<Form> {
    let (container, inner) = match &ty.kind {
        TypeKind::Tensor(tensor) | TypeKind::SparseTensor(tensor) => return vec![Form::Element(tensor.dtype)],
        TypeKind::Sequence(inner) => (Form::Sequence, inner),
        TypeKind::Optional(inner) => (Form::Optional, inner),
        _ => return Vec::new(),
    };
    inner.iter().flat_map(|inner| declared_forms(inner)).chain([container]).collect()
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Form::Element(dtype) => write!(f, "{dtype}"),
            Form::Sequence => write!(f, "sequences"),
            Form::Optional => write!(f, "optionals"),
        }
    }
}
