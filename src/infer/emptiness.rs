//! Proving that sizes are not 0, from the nodes that would fail if they were.
//!
//! A 0 in a Reshape's target copies a size. A target such as `[batch, tokens, 768]` therefore says what it seems to say
//! only if `tokens` cannot be 0, and a transformer has hundreds of them.

use rustc_hash::FxHashSet;

use super::Facts;
use super::lattice::map_dims;
use super::walk::Walk;
use crate::dim::{Dim, Symbol};
use crate::ir::{Model, NodeId, Use};
use crate::ops::{Call, Fact, Reshape};

/// A proof goes through each way in which this many other sizes may be 0 or not.
const MAX_COMPANIONS: usize = 3;

/// All proofs together may visit this many times the model's nodes, plus a base.
const VISITS_PER_NODE: usize = 4;
const BASE_VISITS: usize = 1 << 12;

/// The nodes of the main graph and of function bodies that an output needs. A runtime may skip the others.
pub(super) fn needed_nodes(model: &Model) -> FxHashSet<NodeId> {
    let mut needed = FxHashSet::default();
    for graph in model.roots() {
        for node in model.nodes(graph).collect::<Vec<_>>().into_iter().rev() {
            let is_needed = |reader: &Use| match *reader {
                Use::Node(reader, _) => model.enclosing_node(reader, graph).is_some_and(|node| needed.contains(&node)),
                Use::Output(of, _) => of == graph,
            };
            if model[node].outputs().iter().flatten().flat_map(|&output| model[output].uses()).any(is_needed) {
                needed.insert(node);
            }
        }
    }
    needed
}

/// The sizes of a result that are positive whenever the call succeeds.
pub(super) fn positive_sizes(call: &Call, output: &Fact) -> Vec<Dim> {
    let Some(shape) = &output.shape else { return Vec::new() };
    match call.op.name {
        "Conv" | "ConvInteger" | "QLinearConv" => shape.iter().skip(2).cloned().collect(),
        "Reshape" => Reshape::of(call).map(|reshape| reshape.positive_sizes(call, shape)).unwrap_or_default(),
        _ => Vec::new(),
    }
}

/// Proofs by contradiction: suppose that an input's axis is empty, and infer the model until a node fails.
pub(super) struct Refutations {
    tried: FxHashSet<(Symbol, Vec<Symbol>)>,
    visits_left: usize,
}

/// The inputs' sizes on which it depends whether a computed entry of a Reshape's target copies.
pub(super) struct Doubt {
    in_entries: Vec<Symbol>,
    in_shapes: Vec<Symbol>,
}

impl Doubt {
    /// `None` unless the call is a Reshape with an entry that inference could not take for a size.
    pub fn of(call: &Call, output: &Fact, facts: &Facts) -> Option<Doubt> {
        let target = (call.op.name == "Reshape").then(|| Reshape::of(call).ok())??.target;
        let open_symbols = |sizes: &mut dyn Iterator<Item = &Dim>| {
            let mut symbols: Vec<Symbol> = sizes.flat_map(Dim::symbols).collect();
            symbols.retain(|symbol| facts.is_input_size(symbol) && !facts.is_never_zero(&symbol.clone().into()));
            symbols.sort();
            symbols.dedup();
            symbols
        };
        let pairs = target.iter().zip(output.shape.as_ref()?);
        let in_entries =
            open_symbols(&mut pairs.filter_map(|(entry, size)| entry.as_ref().filter(|entry| *entry != size)));
        let mut sizes = target.iter().flatten().chain(call.optional(0)?.shape.iter().flatten());
        (!in_entries.is_empty()).then(|| Doubt { in_entries, in_shapes: open_symbols(&mut sizes) })
    }
}

impl Refutations {
    pub fn new(model: &Model) -> Refutations {
        Refutations { tried: FxHashSet::default(), visits_left: BASE_VISITS + VISITS_PER_NODE * model.node_capacity() }
    }

    /// Records the doubted sizes that cannot be 0, and tells whether there were any.
    pub fn settle(&mut self, doubt: &Doubt, model: &Model, needed: &FxHashSet<NodeId>, facts: &mut Facts) -> bool {
        let mut has_learned = false;
        for symbol in &doubt.in_entries {
            let companions: Vec<Symbol> =
                doubt.in_shapes.iter().filter(|other| *other != symbol).take(MAX_COMPANIONS).cloned().collect();
            let is_new = self.tried.insert((symbol.clone(), companions.clone()));
            let always_fails = |positive_set: usize| {
                let mut supposed = Facts { symbols: facts.symbols.clone(), ..Facts::default() };
                let mut empty = vec![symbol];
                for (bit, companion) in companions.iter().enumerate() {
                    match positive_set >> bit & 1 {
                        0 => empty.push(companion),
                        _ => supposed.symbols.limits.learn_positive(&companion.clone().into()),
                    }
                }
                let mut emptied = |size: &Dim| Some(size.substitute(&|it| empty.contains(&it).then_some(Dim::ZERO)));
                for port in model[model.main()].inputs() {
                    supposed.set(port.value(), map_dims(facts.get(port.value()), &mut emptied));
                }
                Walk::new(model, &mut supposed).finds_failure(needed, &mut self.visits_left)
            };
            if is_new && (0..1 << companions.len()).all(always_fails) {
                facts.symbols.limits.learn_positive(&symbol.clone().into());
                has_learned = true;
            }
        }
        has_learned
    }
}
