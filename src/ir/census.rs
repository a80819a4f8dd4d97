//! Counting what a model is made of.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::ir::Model;

/// Numbers of nodes, by operator.
pub type OpCounts = BTreeMap<String, usize>;

/// A model's nodes, subgraphs and local functions included.
///
/// A Constant node counts as a weight and not as a node, since every runtime turns it into one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Census {
    /// The number of nodes.
    pub nodes: usize,
    /// The nodes by operator. A name outside the default domain starts with its domain.
    pub operators: OpCounts,
    /// The domains of those operators, the default one as `ai.onnx`.
    pub domains: BTreeSet<String>,
    /// The bytes that the weights take.
    pub weight_bytes: usize,
}

impl Census {
    /// Counts a model.
    pub fn of(model: &Model) -> Census {
        let mut counts = BTreeMap::<_, usize>::new();
        for op in model.all_nodes().into_iter().map(|node| model[node].op()).filter(|op| !op.is("Constant")) {
            *counts.entry((op.domain(), op.op_type.as_str())).or_default() += 1;
        }
        let mut census = Census { weight_bytes: model.weight_bytes(), ..Census::default() };
        for ((domain, op_type), count) in counts {
            let name = if domain.is_empty() { op_type.to_owned() } else { format!("{domain}.{op_type}") };
            census.nodes += count;
            census.operators.insert(name, count);
            census.domains.insert(domain_name(domain).to_owned());
        }
        census
    }

    /// The operators that this model has more of than another, and by how many.
    pub(crate) fn surplus_over(&self, other: &Census) -> OpCounts {
        let surplus = |(name, count): (&String, &usize)| {
            let more = count.saturating_sub(other.operators.get(name).copied().unwrap_or(0));
            (more > 0).then(|| (name.clone(), more))
        };
        self.operators.iter().filter_map(surplus).collect()
    }
}

/// A domain as reports name it. In the IR, the default one's name is empty.
pub(crate) fn domain_name(domain: &str) -> &str {
    if domain.is_empty() { "ai.onnx" } else { domain }
}
