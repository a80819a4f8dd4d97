//! The sections of a snapshot that are the same, to the letter, on every CPU.

use rustc_hash::FxHashSet;

use crate::ir::census::Census;
use crate::ir::{AttrValue, Initializer, Model, ValueId};
use crate::tensor::Tensor;
use crate::text::{PrintOptions, print_with};

/// Constants up to this size are spelled out in the graph. If a node holds them, they share one checksum.
const SMALL: usize = 8;

pub(super) fn operators(optimized: &Model) -> String {
    let census = Census::of(optimized);
    let counts = census.operators.iter().map(|(name, count)| format!("{} = {count}\n", name.escape_debug()));
    std::iter::once(format!("all nodes = {}\n", census.nodes)).chain(counts).collect()
}

/// Floats that the optimizer computed show only their shape, since their last bits depend on the CPU.
pub(super) fn graph(original: &Model, optimized: &Model) -> String {
    let written: FxHashSet<&Tensor> = original.stored_tensors().filter(|tensor| tensor.len() <= SMALL).collect();
    let is_computed = |value: ValueId| {
        let tensor = optimized[value].initializer().and_then(Initializer::dense);
        tensor.is_some_and(|tensor| tensor.dtype().is_float() && (tensor.len() > SMALL || !written.contains(tensor)))
    };
    let mut plain = optimized.clone();
    plain.drop_labels();
    print_with(&plain, &PrintOptions::default().without_value_info().elide_above(SMALL).elide_if(is_computed))
}

/// The original's weights are bytes of its file, so a checksum of them holds anywhere and misses no element.
pub(super) fn weights(model: &Model) -> String {
    let mut named: Vec<(&str, &Tensor)> = Vec::new();
    for value in model.roots().flat_map(|root| model.nested_graphs(root)).flat_map(|graph| model.initializers(graph)) {
        let name = model[value].name.as_str();
        match model[value].initializer() {
            Some(Initializer::Dense(stored)) => named.push((name, &stored.tensor)),
            Some(Initializer::Sparse(sparse)) => {
                named.extend([&sparse.values, &sparse.indices].map(|s| (name, &s.tensor)))
            }
            None => {}
        }
    }
    let mut small = Vec::new();
    for node in model.all_nodes() {
        for (_, attribute) in model[node].op().attributes.iter() {
            match &attribute.value {
                AttrValue::Tensor(stored) if stored.tensor.len() <= SMALL => small.push(checksum(&stored.tensor)),
                AttrValue::Tensor(stored) => named.push((model.label(node), &stored.tensor)),
                _ => {}
            }
        }
    }
    named.sort_by_key(|&(name, _)| name);
    small.sort_unstable();

    let line = |(name, tensor): (&str, &Tensor)| {
        format!("{name:?} = {}{:?} crc32:{:08x}\n", tensor.dtype(), tensor.shape(), checksum(tensor))
    };
    let together = crc32fast::hash(&small.iter().flat_map(|sum| sum.to_le_bytes()).collect::<Vec<_>>());
    let rest =
        (!small.is_empty()).then(|| format!("small constants in nodes = {} crc32:{together:08x}\n", small.len()));
    named.into_iter().map(line).chain(rest).collect()
}

pub(super) fn checksum(tensor: &Tensor) -> u32 {
    let Some(strings) = tensor.strings() else { return crc32fast::hash(tensor.bytes()) };
    let mut hasher = crc32fast::Hasher::new();
    for string in strings {
        hasher.update(&(string.len() as u64).to_le_bytes());
        hasher.update(string);
    }
    hasher.finalize()
}
