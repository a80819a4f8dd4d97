//! Checking that calls among local functions end, and that what they stand for is of a size to work with.

use super::resolve::check_nesting;
use super::{AttrValue, GraphId, Model, Node};
use crate::error::{Error, Result, ensure, invalid};

/// How many nodes inlining may add to a model. Functions that each call the next twice double it at every level.
const MAX_ADDED_NODES: usize = 1 << 20;

/// A node counts once more for so many operands and entries of attributes, which are copied with it.
const ENTRIES_PER_NODE: usize = 64;

/// A graph as it would be with every call inlined.
#[derive(Clone, Copy, Default)]
struct Extent {
    nodes: usize,
    /// The length of its longest chain of calls.
    calls: usize,
    /// How deep its subgraphs nest.
    subgraphs: usize,
}

impl Extent {
    fn include(&mut self, part: Extent) {
        self.nodes = self.nodes.saturating_add(part.nodes);
        self.calls = self.calls.max(part.calls);
        self.subgraphs = self.subgraphs.max(part.subgraphs);
    }
}

#[derive(Clone, Copy)]
enum Visit {
    NotYet,
    Underway,
    Done(Extent),
}

struct Calls<'a> {
    model: &'a Model,
    visits: Vec<Visit>,
}

impl Model {
    /// Refuses functions that are defined twice or call themselves, and calls that go too deep or stand for too much.
    pub(super) fn check_calls(&self) -> Result<()> {
        if self.functions.is_empty() {
            return Ok(());
        }
        for (index, function) in self.functions.iter().enumerate() {
            let is_new = self.functions.position(&function.signature) == Some(index);
            ensure!(is_new, "function `{}` is defined twice", function.signature);
        }
        let mut calls = Calls { model: self, visits: vec![Visit::NotYet; self.functions.len()] };
        (0..self.functions.len()).try_for_each(|index| calls.function(index, Extent::default()).map(drop))?;
        let written: usize = self.all_nodes().into_iter().map(|node| weight(&self[node])).sum();
        if calls.graph(self.main(), Extent::default())?.nodes > written + MAX_ADDED_NODES {
            return Err(Error::Limit(format!("function calls expand to more than {MAX_ADDED_NODES} further nodes")));
        }
        Ok(())
    }
}

impl Calls<'_> {
    /// The extent of a call. `around` is how deep the call lies, and bounds this recursion.
    fn function(&mut self, index: usize, around: Extent) -> Result<Extent> {
        let function = &self.model.functions[index];
        match self.visits[index] {
            Visit::Done(extent) => return Ok(extent),
            Visit::Underway => return Err(invalid!("function `{}` is recursive", function.signature)),
            Visit::NotYet => self.visits[index] = Visit::Underway,
        }
        let mut extent = Extent::default();
        for graph in function.signature.attributes.graphs().chain([function.body]) {
            extent.include(self.graph(graph, Extent { calls: around.calls + 1, ..around })?);
        }
        extent.calls += 1;
        self.visits[index] = Visit::Done(extent);
        Ok(extent)
    }

    fn graph(&mut self, graph: GraphId, around: Extent) -> Result<Extent> {
        let (model, mut extent) = (self.model, Extent::default());
        check_depths(around, extent)?;
        for node in model.nodes(graph).map(|node| &model[node]) {
            extent.include(Extent { nodes: weight(node), ..Extent::default() });
            if let Some(callee) = model.functions.position(node.op()) {
                extent.include(self.function(callee, around)?);
            }
            for subgraph in node.op().attributes.graphs() {
                let inner = self.graph(subgraph, Extent { subgraphs: around.subgraphs + 1, ..around })?;
                extent.include(Extent { subgraphs: inner.subgraphs + 1, ..inner });
            }
        }
        check_depths(around, extent).map(|()| extent)
    }
}

fn check_depths(around: Extent, inside: Extent) -> Result<()> {
    check_nesting(around.calls + inside.calls, "function calls")?;
    check_nesting(around.subgraphs + inside.subgraphs, "subgraphs, with those of called functions,")
}

fn weight(node: &Node) -> usize {
    let entries = node.op().attributes.iter().map(|(_, attribute)| match &attribute.value {
        AttrValue::Floats(values) => values.len(),
        AttrValue::Ints(values) => values.len(),
        AttrValue::Strings(values) => values.len(),
        _ => 1,
    });
    1 + (node.inputs().len() + node.outputs().len() + entries.sum::<usize>()) / ENTRIES_PER_NODE
}
