//! What level `basic` must leave alone, so that its result runs wherever the original ran.

use graphwright::ir::{Model, NodeId};

use super::lineage::{ancestors_among, is_among};
use super::{Check, Fault};

/// Standard operators that common runtimes lack.
const RARE: [&str; 4] = ["Attention", "RotaryEmbedding", "SpaceToDepth", "Sum"];

/// TensorRT reads the placement of these.
const QUANTIZERS: [&str; 2] = ["DequantizeLinear", "QuantizeLinear"];

/// Operators that no rewrite can compute without the elements of their operands.
const LAYERS: &str = "Add Conv DequantizeLinear MatMul QuantizeLinear Relu";

/// Fails if the result has a rare operator that the original has not, or has lost a quantizer that an output needs.
pub(super) fn require_same_reach(original: &Model, model: &Model) -> Result<(), Fault> {
    let count = |model: &Model, nodes: &[NodeId], name| nodes.iter().filter(|&&node| model[node].op().is(name)).count();
    let (before, after) = (original.all_nodes(), model.all_nodes());
    if let Some(name) = RARE.iter().find(|name| count(original, &before, name) == 0 && count(model, &after, name) > 0) {
        return Err(Fault::new(Check::Portability, format!("{name} is brought in")));
    }
    let is_layer = |node: NodeId| is_among(original[node].op(), LAYERS);
    let outputs = original[original.main()].outputs().iter();
    let mut needed: Vec<NodeId> = outputs.flat_map(|port| ancestors_among(original, port.value(), is_layer)).collect();
    needed.sort();
    needed.dedup();
    match QUANTIZERS.iter().find(|name| count(model, &after, name) < count(original, &needed, name)) {
        Some(name) => Err(Fault::new(Check::Portability, format!("a {name} is gone"))),
        None => Ok(()),
    }
}
