//! Edits of a model's nodes.

use graphwright::infer::Facts;
use graphwright::ir::{AttrValue, NodeId, Operator, Use, ValueList};
use rand::Rng;
use rand::seq::{IndexedRandom, SliceRandom};

use super::{Mutator, constants};
use crate::edit::{has_subgraph, insert_before, interpose, replace};

const UNARY: [&str; 10] =
    ["Relu", "Neg", "Abs", "Identity", "Sigmoid", "Tanh", "Transpose", "Softmax", "LeakyRelu", "HardSigmoid"];
const BINARY: [&str; 7] = ["Add", "Sub", "Mul", "Div", "Max", "Min", "Sum"];

/// Operators that can take each other's place.
const KIN: [&[&str]; 8] = [
    &UNARY,
    &BINARY,
    &["ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceL2"],
    &["Softmax", "LogSoftmax", "Hardmax"],
    &["Erf", "Tanh", "Sqrt", "Exp", "Reciprocal", "Softplus"],
    &["Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"],
    &["And", "Or", "Xor"],
    &["MaxPool", "AveragePool", "LpPool"],
];

/// A node without subgraphs, as its id, its operator and its inputs.
fn any_node(mutator: &mut Mutator) -> Option<(NodeId, Operator, ValueList)> {
    let node = mutator.pick(&mutator.model.all_nodes()).filter(|&node| !has_subgraph(&mutator.model, node))?;
    Some((node, mutator.model[node].op().clone(), mutator.model[node].inputs().into()))
}

pub(super) fn swap_operands(mutator: &mut Mutator) -> Option<()> {
    let (node, op, mut inputs) = any_node(mutator).filter(|(.., inputs)| inputs.len() > 1)?;
    let first = mutator.random.random_range(0..inputs.len() - 1);
    inputs.swap(first, first + 1);
    replace(&mut mutator.model, node, op, inputs);
    Some(())
}

pub(super) fn omit_operand(mutator: &mut Mutator) -> Option<()> {
    let (node, op, mut inputs) = any_node(mutator).filter(|(.., inputs)| inputs.len() > 2)?;
    inputs.pop();
    replace(&mut mutator.model, node, op, inputs);
    Some(())
}

pub(super) fn change_operator(mutator: &mut Mutator) -> Option<()> {
    let (node, mut op, inputs) = any_node(mutator)?;
    op.op_type = mutator.pick(KIN.iter().find(|kin| kin.iter().any(|name| op.is(name)))?)?.into();
    replace(&mut mutator.model, node, op, inputs);
    Some(())
}

/// Changes or removes an attribute.
pub(super) fn change_attribute(mutator: &mut Mutator) -> Option<()> {
    let (node, mut op, inputs) = any_node(mutator)?;
    let present: Vec<_> = op.attributes.iter().map(|(name, found)| (name.to_owned(), found.value.clone())).collect();
    let (name, old) = present.choose(&mut mutator.random)?.clone();
    match old {
        _ if mutator.chance(0.2) => drop(op.attributes.remove(&name)),
        AttrValue::Int(_) if name == "to" => op.attributes.set(&name, mutator.one_of(&[1, 2, 3, 6, 7, 9, 10, 11])),
        AttrValue::Int(old @ (0 | 1)) if !name.contains("axis") => op.attributes.set(&name, 1 - old),
        AttrValue::Int(old) => op.attributes.set(&name, mutator.one_of(&[0, 1, -1, 2, -2, 3, old + 1])),
        AttrValue::Float(old) => op.attributes.set(&name, mutator.one_of(&[0.0, 1.0, 0.5, 2.0, -1.0, old * 1.3])),
        AttrValue::Ints(mut list) if !list.is_empty() => {
            if name == "perm" {
                list.shuffle(&mut mutator.random);
            } else {
                let (position, least) =
                    (mutator.random.random_range(0..list.len()), if name == "axes" { -2 } else { 0 });
                list[position] = mutator.random.random_range(least..4);
            }
            op.attributes.set(&name, list);
        }
        _ => return None,
    }
    replace(&mut mutator.model, node, op, inputs);
    Some(())
}

/// Sets an attribute as another case does on the same operator.
pub(super) fn borrow_attribute(mutator: &mut Mutator) -> Option<()> {
    let (node, op, inputs) = any_node(mutator)?;
    let (name, value) = mutator.corpus.attributes.get(&op.to_string())?.choose(&mut mutator.random)?;
    if op.is("Constant") || matches!(value, AttrValue::Reference { .. }) {
        return None;
    }
    replace(&mut mutator.model, node, op.with(name, value.clone()), inputs);
    Some(())
}

/// Makes a node read another value of the same type.
pub(super) fn rewire(mutator: &mut Mutator) -> Option<()> {
    let (node, _, inputs) = any_node(mutator).filter(|(.., inputs)| !inputs.is_empty())?;
    let slot = mutator.random.random_range(0..inputs.len());
    let (model, facts) = (&mutator.model, Facts::of(&mutator.model));
    let dtype = facts.get(inputs[slot]?).dtype;
    let visible = model.scopes(model[node].graph()).flat_map(|graph| model.values(graph));
    let choices: Vec<_> =
        visible.filter(|&value| model.is_available(value, node) && facts.get(value).dtype == dtype).collect();
    let new = mutator.pick(&choices)?;
    mutator.model.redirect(Use::Node(node, slot as u32), new);
    Some(())
}

/// Puts an elementwise operator, or another that takes any tensor, behind a node.
pub(super) fn add_step(mutator: &mut Mutator) -> Option<()> {
    let (node, ..) = any_node(mutator)?;
    let value = mutator.model[node].output(0)?;
    let dtype = Facts::of(&mutator.model).get(value).dtype?;
    let (name, constant) = match mutator.chance(0.5) {
        true => (mutator.one_of(&UNARY), None),
        false => (mutator.one_of(&BINARY), Some(constants::operand(mutator, dtype)?)),
    };
    let is_swapped = mutator.chance(0.3);
    interpose(&mut mutator.model, value, |model, place, value| {
        let mut inputs = vec![value];
        inputs.extend(
            constant.map(|data| insert_before(model, place, Operator::new("Constant").with("value", data), &[])),
        );
        if is_swapped {
            inputs.reverse();
        }
        insert_before(model, place, name.into(), &inputs)
    });
    Some(())
}
