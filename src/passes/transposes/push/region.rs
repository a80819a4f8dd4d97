//! The borders of a region: what they cost, and writing them.

use rustc_hash::FxHashMap;

use super::adapt::Adapted;
use crate::ir::{Use, ValueId};
use crate::ops;
use crate::passes::transposes::{Permutation, transposed};
use crate::rewrite::{Match, Node, OrMiss, Patch, Value};
use crate::tensor::DType;

/// Stands in for a size that only a run can tell, when the copying of two layouts is compared.
const TYPICAL_SIZE: f64 = 32.0;

/// Nodes in graph order, whose data would all be transposed by `perm`.
pub struct Region<'a, 'r> {
    members: &'r [Adapted<'a>],
    perm: &'r Permutation,
}

/// How a value from outside gets into the region's layout.
enum Entry<'a> {
    /// It broadcasts the same way in both.
    AsItIs,
    Constant,
    /// It is a Transpose of this value, and needs this one in its place.
    Merged(Value<'a>, Permutation),
    /// It needs this many leading axes, and a Transpose.
    Transposed(usize),
}

/// How a value from inside gets to its readers outside.
#[derive(Default)]
struct Exit<'a> {
    /// The Transposes that read it, each with the permutation that it needs from now on.
    transposes: Vec<(Node<'a>, Permutation)>,
    /// Whether anything else reads it, and so needs a Transpose back.
    is_restored: bool,
}

/// The Transposes that a region removes, less those that it adds.
#[derive(Default)]
struct Balance {
    nodes: i32,
    elements: f64,
}

impl Balance {
    fn remove(&mut self, value: Value) {
        self.nodes += 1;
        self.elements += typical_len(value);
    }

    /// `None` for a type that Transpose may not take at the model's opset.
    fn add(&mut self, value: Value) -> Option<()> {
        self.nodes -= 1;
        self.elements -= typical_len(value);
        let is_plain = |dtype: DType| dtype.is_integer() || dtype.is_float() || dtype == DType::Bool;
        value.fact().dtype.filter(|&dtype| is_plain(dtype)).map(drop)
    }
}

fn typical_len(value: Value) -> f64 {
    value.fact().shape.iter().flatten().map(|size| size.as_int().map_or(TYPICAL_SIZE, |size| size as f64)).product()
}

impl<'a, 'r> Region<'a, 'r> {
    pub fn new(members: &'r [Adapted<'a>], perm: &'r Permutation) -> Self {
        Region { members, perm }
    }

    pub fn reduces(&self) -> bool {
        self.members.iter().any(|member| member.call.reduces)
    }

    /// How many fewer Transposes there would be. `None` if that is no gain, or cannot be written.
    pub fn saving(&self) -> Option<i32> {
        let mut balance = Balance::default();
        let mut operands: Vec<Value> = self.members.iter().flat_map(Adapted::kept_parameters).collect();
        for value in self.entries() {
            match self.entry(value)? {
                Entry::Constant => {}
                Entry::AsItIs => operands.push(value),
                Entry::Merged(source, perm) => {
                    if !value.is_output() && value.readers().all(|reader| self.holds(reader)) {
                        balance.remove(value);
                    }
                    if !perm.is_identity() {
                        balance.add(value)?;
                    }
                    operands.push(source);
                }
                Entry::Transposed(missing_axes) => {
                    balance.add(value)?;
                    balance.nodes -= i32::from(missing_axes > 0);
                    operands.push(value);
                }
            }
        }

        let mut replaced = Vec::new();
        for member in self.members {
            balance.nodes -= i32::from(member.call.hides_transpose);
            for value in member.node.outputs() {
                let exit = self.exit(member, value);
                if exit.is_restored {
                    replaced.push(value);
                    if !member.output_perm.is_identity() {
                        balance.add(value)?;
                    }
                }
                for (transpose, _) in exit.transposes.iter().filter(|(_, perm)| perm.is_identity()) {
                    balance.remove(transpose.output_at(0)?);
                }
                replaced.extend(exit.transposes.iter().filter_map(|(transpose, _)| transpose.output_at(0)));
            }
        }
        let gains = balance.nodes > 0 && balance.elements >= 0.0;
        (gains && self.fits_between(&operands, &replaced)).then_some(balance.nodes)
    }

    /// The new nodes stand together, so all that they read must come before all that reads them.
    fn fits_between(&self, operands: &[Value], replaced: &[Value]) -> bool {
        let seed = self.members[0].node;
        let (model, graph) = (seed.model(), seed.model()[seed.id].graph());
        let readers = replaced.iter().flat_map(|value| value.readers()).filter(|&reader| !self.holds(reader));
        let first = readers
            .filter_map(|reader| model.enclosing_node(reader.id, graph))
            .reduce(|a, b| if model.precedes(a, b) { a } else { b });
        operands.iter().all(|operand| {
            let is_outside = operand.producer().is_none_or(|producer| !self.holds(producer));
            is_outside && !replaced.contains(operand) && first.is_none_or(|first| model.is_available(operand.id, first))
        })
    }

    pub fn write(&self, patch: &mut Patch) -> Match<()> {
        let mut moved: FxHashMap<ValueId, ValueId> = FxHashMap::default();
        for value in self.entries() {
            moved.insert(value.id, self.write_entry(patch, value)?);
        }
        for member in self.members {
            let outputs = member.write(patch, member.data().map(|value| moved[&value.id]).collect());
            patch.absorb([member.node]);
            for (old, new) in member.node.outputs().zip(outputs.into_iter().flatten()) {
                patch.carries_on(member.node, new);
                moved.insert(old.id, new);
                let exit = self.exit(member, old);
                if exit.is_restored {
                    let restored = transpose_unless_identity(patch, new, &member.output_perm.inverse());
                    patch.replace(old, restored);
                }
                for (transpose, perm) in exit.transposes {
                    let result = rewrite_transpose(patch, transpose, new, &perm);
                    patch.absorb([transpose]).replace(transpose.output()?, result);
                }
            }
        }
        Ok(())
    }

    fn write_entry(&self, patch: &mut Patch, value: Value<'a>) -> Match<ValueId> {
        Ok(match self.entry(value).or_miss()? {
            Entry::AsItIs => value.id,
            Entry::Constant => {
                let tensor = value.constant()?;
                let shape = [&vec![1; self.perm.len() - tensor.rank()], tensor.shape()].concat();
                patch.constant(ops::transpose(&tensor.reshape(&shape)?, self.perm)?)
            }
            Entry::Merged(source, perm) => rewrite_transpose(patch, value.producer().or_miss()?, source.id, &perm),
            Entry::Transposed(0) => patch.transpose(value.id, self.perm),
            Entry::Transposed(missing_axes) => {
                let widened = patch.unsqueeze(value.id, (0..missing_axes as i64).collect::<Vec<_>>());
                patch.transpose(widened, self.perm)
            }
        })
    }

    fn holds(&self, node: Node) -> bool {
        self.members.iter().any(|member| member.node == node)
    }

    /// The data that comes from outside, once each.
    fn entries(&self) -> Vec<Value<'a>> {
        let data = self.members.iter().flat_map(Adapted::data);
        let outside = data.filter(|value| value.producer().is_none_or(|producer| !self.holds(producer)));
        let unique: indexmap::IndexMap<ValueId, Value> = outside.map(|value| (value.id, value)).collect();
        unique.into_values().collect()
    }

    fn entry(&self, value: Value<'a>) -> Option<Entry<'a>> {
        let shape = value.fact().shape.as_ref()?;
        let missing_axes = self.perm.len().checked_sub(shape.len())?;
        let stays = |axis: usize| self.perm[axis] == axis || axis < missing_axes || shape[axis - missing_axes] == 1;
        Some(match transposed(value) {
            Ok((source, first)) if first.len() == self.perm.len() => Entry::Merged(source, first.then(self.perm)),
            _ if (0..self.perm.len()).all(stays) => Entry::AsItIs,
            _ if value.is_constant() => Entry::Constant,
            _ => Entry::Transposed(missing_axes),
        })
    }

    fn exit(&self, member: &Adapted<'a>, value: Value<'a>) -> Exit<'a> {
        let mut exit = Exit::default();
        for &reader in value.model()[value.id].uses() {
            let Use::Node(reader, _) = reader else {
                exit.is_restored = true;
                continue;
            };
            let reader = member.node.node(reader);
            match reader.output().and_then(transposed) {
                _ if self.holds(reader) => {}
                Ok((_, perm)) if reader.shares_graph(member.node) && perm.len() == member.output_perm.len() => {
                    exit.transposes.push((reader, member.output_perm.inverse().then(&perm)));
                }
                _ => exit.is_restored = true,
            }
        }
        exit
    }
}

/// Writes what is left of a Transpose at the region's border.
fn rewrite_transpose(patch: &mut Patch, old: Node, data: ValueId, perm: &Permutation) -> ValueId {
    let result = transpose_unless_identity(patch, data, perm);
    if perm.is_identity() {
        patch.cancels(old)
    } else {
        patch.carries_on(old, result)
    }
    result
}

fn transpose_unless_identity(patch: &mut Patch, data: ValueId, perm: &Permutation) -> ValueId {
    if perm.is_identity() { data } else { patch.transpose(data, perm) }
}
