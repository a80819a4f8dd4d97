//! Sequences, maps and empty optionals, as they pass through an engine.
//!
//! Each travels as a [`Tensor`] of rank 0 and no element type, so code that only hands values on needs to know nothing of
//! them. They exist only during a run: no model stores one, and a caller gets them [flattened](flatten_containers).

use std::sync::Arc;

use indexmap::IndexMap;

use super::{DType, Storage, Tensor};

/// A value that is not a tensor. An optional that has an element is that element itself.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Container {
    Sequence(Sequence),
    /// Two vectors of one length, in the order of the keys.
    Map {
        keys: Tensor,
        values: Tensor,
    },
    /// An optional without an element.
    Nothing,
}

/// An immutable list that grows at its end without being copied whole, as a Loop needs it to.
///
/// It is held in shared runs of falling length. A new item merges the short ones, as a carry does in a binary counter.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Sequence(Vec<Arc<[Tensor]>>);

impl Sequence {
    pub fn len(&self) -> usize {
        self.0.iter().map(|run| run.len()).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Tensor> {
        self.0.iter().flat_map(|run| run.iter())
    }

    pub fn get(&self, position: usize) -> Option<&Tensor> {
        self.iter().nth(position)
    }

    /// The sequence with one more item at its end.
    pub fn with(&self, item: Tensor) -> Sequence {
        let (mut runs, mut last) = (self.0.clone(), vec![item]);
        while let Some(run) = runs.pop_if(|run| run.len() < 2 * last.len()) {
            last.splice(..0, run.iter().cloned());
        }
        runs.push(last.into());
        Sequence(runs)
    }
}

impl FromIterator<Tensor> for Sequence {
    fn from_iter<I: IntoIterator<Item = Tensor>>(items: I) -> Sequence {
        Sequence(vec![items.into_iter().collect()])
    }
}

impl From<Container> for Tensor {
    fn from(container: Container) -> Tensor {
        Tensor::assemble(DType::Other(0), &[], Storage::Container(container))
    }
}

impl From<Sequence> for Tensor {
    fn from(sequence: Sequence) -> Tensor {
        Container::Sequence(sequence).into()
    }
}

impl Tensor {
    /// What the value is, if it is not a tensor.
    pub(crate) fn container(&self) -> Option<&Container> {
        match &self.0.storage {
            Storage::Container(container) => Some(container),
            _ => None,
        }
    }

    /// The items, if the value is a sequence.
    pub(crate) fn sequence(&self) -> Option<&Sequence> {
        match self.container()? {
            Container::Sequence(items) => Some(items),
            _ => None,
        }
    }
}

/// Replaces each container among some outputs by the tensors in it.
///
/// | The output `y` | Becomes |
/// |---|---|
/// | A sequence of maps with the same keys, as from ZipMap | The matrix `y` with a row for each map, and `y.keys` |
/// | Any other sequence | `y.length`, and `y[0]`, `y[1]` and so on |
/// | A map | `y.keys` and `y.values` |
/// | An optional without an element | Nothing |
pub(crate) fn flatten_containers(outputs: impl IntoIterator<Item = (String, Tensor)>) -> IndexMap<String, Tensor> {
    let mut tensors = IndexMap::new();
    outputs.into_iter().for_each(|(name, value)| flatten(name, &value, &mut tensors));
    tensors
}

fn flatten(name: String, value: &Tensor, into: &mut IndexMap<String, Tensor>) {
    match value.container() {
        None => _ = into.insert(name, value.clone()),
        Some(Container::Nothing) => {}
        Some(Container::Map { keys, values }) => {
            into.extend([(format!("{name}.keys"), keys.clone()), (format!("{name}.values"), values.clone())]);
        }
        Some(Container::Sequence(items)) => match as_table(items) {
            Some((keys, rows)) => into.extend([(name.clone(), rows), (format!("{name}.keys"), keys.clone())]),
            None => {
                into.insert(format!("{name}.length"), Tensor::scalar(items.len() as i64));
                items
                    .iter()
                    .enumerate()
                    .for_each(|(position, item)| flatten(format!("{name}[{position}]"), item, into));
            }
        },
    }
}

/// The keys that a sequence of maps shares, and a matrix of their values.
fn as_table(maps: &Sequence) -> Option<(&Tensor, Tensor)> {
    let Container::Map { keys: shared, values: first } = maps.get(0)?.container()? else { return None };
    let mut bytes = Vec::new();
    for map in maps.iter() {
        match map.container()? {
            Container::Map { keys, values } if keys == shared => bytes.extend_from_slice(values.bytes()),
            _ => return None,
        }
    }
    Some((shared, Tensor::from_bytes(first.dtype(), &[maps.len(), shared.len()], bytes.into()).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_growing_sequence_keeps_few_runs_and_leaves_its_past_alone() {
        let start: Sequence = (0..5i64).map(Tensor::scalar).collect();
        let grown = (5..1000i64).fold(start.clone(), |sequence, item| sequence.with(Tensor::scalar(item)));
        assert!(grown.iter().cloned().eq((0..1000i64).map(Tensor::scalar)) && grown.0.len() <= 10);
        assert_eq!((start.len(), grown.get(777), grown.get(1000)), (5, Some(&Tensor::scalar(777i64)), None));
    }
}
