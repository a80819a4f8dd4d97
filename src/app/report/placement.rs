//! Which provider ran which nodes.

use std::fmt;

use super::table::write_list;
use super::{counted, operator_list};
use crate::ir::census::OpCounts;
use crate::runtimes::Placement;

/// A provider with more nodes is summed up by operator. JSON names them all.
const NAMED: usize = 12;

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (provider, nodes) in self.providers() {
            let items = if nodes.len() <= NAMED {
                nodes.iter().map(|node| format!("{} `{}`", node.operator, node.node)).collect()
            } else {
                let mut counts = OpCounts::new();
                nodes.iter().for_each(|node| *counts.entry(node.operator.clone()).or_default() += 1);
                operator_list(&counts)
            };
            writeln!(f, "{provider} ran {}", counted(nodes.len(), "node", "nodes"))?;
            write_list(f, " ", &items)?;
        }
        Ok(())
    }
}
