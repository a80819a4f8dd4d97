//! Checking that an operator accepts its operands' types in the target opset.

use std::fmt;

use rustc_hash::{FxHashMap, FxHashSet};

use super::history;
use crate::error::{Result, unsupported};
use crate::infer::Facts;
use crate::ir::{GraphId, Model, NodeId, Type, TypeKind, ValueId};
use crate::ops::{self, Container, Content, Fact, Slots, TypeSet, ValueType};
use crate::tensor::DType;

/// An element type, or a container of any element type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Form {
    Element(DType),
    Sequence,
    Optional,
}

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
        let node = &self.model[node];
        let Some(entry) = ops::lookup(node.op(), target) else { return Ok(()) };
        // ONNX Runtime had some operators before the standard did.
        let first = history::versions(entry.name).first().map_or(0, |version| version.opset);
        for pair in entry.signatures().windows(2).filter(|pair| pair[0].since >= first) {
            let opset = pair[1].since;
            let (kept, lost, when) = match (target < opset, source < opset) {
                (true, false) => (&pair[0], &pair[1], "from"),
                (false, true) => (&pair[1], &pair[0], "before"),
                _ => continue,
            };
            let sides = [(node.inputs(), &kept.inputs, &lost.inputs), (node.outputs(), &kept.outputs, &lost.outputs)];
            for (values, kept, lost) in sides {
                for (slot, value) in values.iter().enumerate().filter_map(|(slot, value)| Some((slot, (*value)?))) {
                    self.check_value(value, &lost_forms(kept, lost, slot), when, opset)?;
                }
            }
        }
        Ok(())
    }

    /// Fails if a value may have one of the forms that the operator takes only from, or before, an opset.
    fn check_value(&self, value: ValueId, missing: &[Form], when: &str, opset: i64) -> Result<()> {
        let forms = self.forms(value);
        if let Some(form) = forms.iter().find(|form| missing.contains(form)) {
            return Err(unsupported!("it takes {form} only {when} opset {opset}"));
        }
        // A value of unknown type is not suspected of a rare one that the model has nowhere.
        let is_likely =
            |form: &&Form| self.present.contains(form) || matches!(form, Form::Element(dtype) if is_everyday(*dtype));
        match missing.iter().find(is_likely) {
            Some(form) if forms.is_empty() => {
                Err(unsupported!("an operand's type is unknown, and it takes {form} only {when} opset {opset}"))
            }
            _ => Ok(()),
        }
    }
}

/// What a slot takes in the version that is left, and not in the one that is entered.
fn lost_forms(entered: &Slots, left: &Slots, slot: usize) -> Vec<Form> {
    let Some((entered, left)) = entered.get(slot).zip(left.get(slot)) else { return Vec::new() };
    let (kept, all) = (accepted_forms(entered.types), accepted_forms(left.types));
    let lost: Vec<Form> = all.iter().copied().filter(|form| !kept.contains(form)).collect();
    // A slot that keeps none of its types holds something else now, which is for an adapter to deal with.
    if lost.len() == all.len() { Vec::new() } else { lost }
}

fn accepted_forms(types: TypeSet) -> Vec<Form> {
    let containers = [(Container::Sequence, Form::Sequence), (Container::Optional, Form::Optional)];
    let taken = containers.into_iter().filter(|&(container, _)| types.contains(ValueType { container, element: None }));
    types.elements().map(Form::Element).chain(taken.map(|(_, form)| form)).collect()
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
