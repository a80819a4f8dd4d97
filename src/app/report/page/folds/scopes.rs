//! The folds that a model brings along: subgraphs, local functions, and the scopes in its nodes' names.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Entry, Fold, Folds, MAX_BOXES, MAX_FIRST_BOXES, Piece, ROOT};
use crate::app::report::page::item::{Item, is_drawn};
use crate::ir::{GraphId, Model, NodeId};

/// Where PyTorch's dynamo exporter keeps the modules around a node, as a Python list that ends with the node.
const TORCH_SCOPES: &str = "pkg.torch.onnx.name_scopes";
/// How the name starts that it lists where it has lost the modules.
const TORCH_NO_SCOPES: &str = "_empty_nn_module_stack";
const MAX_DEPTH: usize = 16;
/// More inputs or outputs than this share a box.
const MAX_LOOSE_PORTS: usize = 2;

/// A node with the scopes around it, the outermost first.
struct Scoped<'a> {
    node: NodeId,
    scopes: Vec<&'a str>,
    crossing: usize,
}

pub(super) struct Folder<'a> {
    pub folds: &'a mut Folds,
    pub model: &'a Model,
    /// 0 for the original, and 1 for a result.
    pub side: usize,
    /// How often each function is called. One with a single call is folded into it.
    pub calls: FxHashMap<GraphId, usize>,
}

pub(super) fn fold_model(folds: &mut Folds, model: &Model) {
    let mut calls = FxHashMap::<GraphId, usize>::default();
    for function in model.all_nodes().into_iter().filter_map(|node| model.function(model[node].op())) {
        *calls.entry(function.body).or_default() += 1;
    }
    let mut folder = Folder { folds, model, side: 0, calls };
    let mut pieces = folder.graph(model.main(), MAX_FIRST_BOXES);
    let mut shared = Vec::new();
    for function in model.functions.iter() {
        if folder.calls.get(&function.body) != Some(&1) {
            let body = folder.graph(function.body, MAX_BOXES);
            let fold = folder.folds.add(Fold::named(&function.signature.op_type), &body);
            folder.folds.functions.insert(function.body, fold);
            shared.push(loose(Entry::Fold(fold)));
        }
    }
    if !shared.is_empty() {
        let shared = folds.bundle(shared, MAX_BOXES);
        pieces.push(folds.wrap(Fold::named("local functions"), &shared));
    }
    folds.fill(ROOT, pieces.iter().map(|piece| piece.entry));
}

fn loose(entry: Entry) -> Piece {
    Piece { entry, weight: 1, signature: 0, crossing: 0 }
}

impl Folder<'_> {
    fn graph(&mut self, graph: GraphId, limit: usize) -> Vec<Piece> {
        let model = self.model;
        let nodes: Vec<NodeId> = model.nodes(graph).filter(|&node| is_drawn(model, node)).collect();
        let inputs = model[graph].inputs().iter().filter_map(|port| Item::giving(model, port.value()));
        let outputs = if model[graph].parent().is_none() { model[graph].outputs().len() } else { 0 };
        let mut pieces = self.ports("inputs", inputs);
        pieces.extend(self.nodes(&nodes, limit));
        pieces.extend(self.ports("outputs", (0..outputs).map(|slot| Item::Output(graph, slot))));
        pieces
    }

    fn ports(&mut self, name: &str, ports: impl Iterator<Item = Item>) -> Vec<Piece> {
        let pieces: Vec<Piece> = ports.map(|port| loose(Entry::Item(port))).collect();
        if pieces.len() <= MAX_LOOSE_PORTS {
            return pieces;
        }
        let pieces = self.folds.bundle(pieces, MAX_BOXES);
        vec![self.folds.wrap(Fold::named(name), &pieces)]
    }

    /// Folds nodes of one graph, which are given in its order.
    pub fn nodes(&mut self, nodes: &[NodeId], limit: usize) -> Vec<Piece> {
        let scoped = nodes.iter().zip(scopes(self.model, nodes)).zip(crossings(self.model, nodes));
        let scoped: Vec<Scoped> = scoped.map(|((&node, scopes), crossing)| Scoped { node, scopes, crossing }).collect();
        // A scope around most of the graph would leave nothing to see.
        self.arrange(&scoped, 0, nodes.len() * 3 / 5, limit)
    }

    /// The boxes for nodes that share `depth` scopes. A scope of more than `largest` nodes is laid open.
    fn arrange(&mut self, run: &[Scoped], depth: usize, largest: usize, limit: usize) -> Vec<Piece> {
        if run.len() <= MAX_BOXES {
            return run.iter().map(|scoped| self.node(scoped)).collect();
        }
        let pieces = self.split(run, depth, largest);
        self.folds.compress(pieces, limit)
    }

    fn split(&mut self, run: &[Scoped], depth: usize, largest: usize) -> Vec<Piece> {
        let mut pieces = Vec::new();
        for part in run.chunk_by(|a, b| a.scopes.get(depth) == b.scopes.get(depth)) {
            match part[0].scopes.get(depth) {
                Some(_) if part.len() > largest => pieces.extend(self.split(part, depth + 1, largest)),
                Some(&name) if part.len() > 1 => {
                    let inner = self.arrange(part, depth + 1, part.len() - 1, MAX_BOXES);
                    let signature = FxBuildHasher.hash_one(name.replace(|c: char| c.is_ascii_digit(), ""));
                    pieces.push(Piece { signature, ..self.folds.wrap(Fold::named(name), &inner) });
                }
                _ => pieces.extend(part.iter().map(|scoped| self.node(scoped))),
            }
        }
        pieces
    }

    fn node(&mut self, &Scoped { node, crossing, .. }: &Scoped) -> Piece {
        let (model, op) = (self.model, self.model[node].op());
        let signature = FxBuildHasher.hash_one((op.domain(), &op.op_type));
        let callee = model.function(op).map(|function| function.body).filter(|body| self.calls.get(body) == Some(&1));
        let attributes = op.attributes.iter();
        let mut bodies: Vec<(&str, GraphId)> =
            attributes.flat_map(|(name, held)| held.value.graphs().iter().map(move |&graph| (name, graph))).collect();
        bodies.extend(callee.map(|body| ("body", body)));
        if bodies.is_empty() {
            return Piece { entry: Entry::Item(Item::Node(node)), weight: 1, signature, crossing };
        }

        let fold = self.folds.add(Fold::named(&op.op_type), &[]);
        self.folds.folds[fold].holders[self.side] = Some(node);
        self.folds.functions.extend(callee.map(|body| (body, fold)));
        let mut weight = 1;
        for &(name, body) in &bodies {
            let pieces = self.graph(body, MAX_BOXES);
            weight += pieces.iter().map(|piece| piece.weight).sum::<usize>();
            let inner = if bodies.len() == 1 { fold } else { self.folds.add(Fold::named(name), &[]) };
            self.folds.fill(inner, pieces.iter().map(|piece| piece.entry));
            self.folds.fill(fold, (inner != fold).then_some(Entry::Fold(inner)));
            self.folds.folds[fold].bodies.push(inner);
        }
        Piece { entry: Entry::Fold(fold), weight, signature, crossing }
    }
}

/// A node that names no scopes, as those that an exporter adds late do not, is in those that its neighbours share.
fn scopes<'a>(model: &'a Model, nodes: &[NodeId]) -> Vec<Vec<&'a str>> {
    let stated: Vec<Option<Vec<&str>>> = nodes.iter().map(|&node| stated_scopes(model, node)).collect();
    let mut found: Vec<Vec<&str>> = Vec::new();
    for run in stated.chunk_by(|a, b| a.is_none() && b.is_none()) {
        let scopes = run[0].clone().unwrap_or_else(|| {
            let neighbours = found.last().zip(stated.get(found.len() + run.len()).and_then(Option::as_ref));
            let pairs = neighbours.into_iter().flat_map(|(before, after)| before.iter().zip(after));
            pairs.map_while(|(before, after)| (before == after).then_some(*before)).collect()
        });
        found.extend(std::iter::repeat_n(scopes, run.len()));
    }
    found
}

fn stated_scopes(model: &Model, node: NodeId) -> Option<Vec<&str>> {
    let listed = model[node].notes.metadata().iter().find(|(key, _)| key == TORCH_SCOPES);
    let mut names: Vec<&str> = match listed {
        Some((_, list)) => list.split('\'').skip(1).step_by(2).collect(),
        None => model.label(node).split('/').collect(),
    };
    names.pop();
    names.retain(|name| !name.starts_with(TORCH_NO_SCOPES));
    // Each name in the list repeats the one before it.
    let own = |position: usize| {
        let outer = position.checked_sub(1).filter(|_| listed.is_some());
        outer.and_then(|outer| names[position].strip_prefix(names[outer])?.strip_prefix('.')).unwrap_or(names[position])
    };
    (!names.is_empty()).then(|| (0..names.len()).map(own).filter(|name| !name.is_empty()).take(MAX_DEPTH).collect())
}

/// For each node, how many earlier ones are read by it or by later ones.
fn crossings(model: &Model, nodes: &[NodeId]) -> Vec<usize> {
    let mut last_readers: FxHashMap<NodeId, usize> = nodes.iter().copied().zip(0..).collect();
    for (position, &node) in nodes.iter().enumerate() {
        for producer in model[node].inputs().iter().flatten().filter_map(|&input| model[input].producer()) {
            last_readers.entry(producer).and_modify(|last| *last = position);
        }
    }
    let mut ending = vec![0; nodes.len()];
    last_readers.values().for_each(|&last| ending[last] += 1);
    ending.into_iter().scan(0, |live, ended| Some(std::mem::replace(live, *live + 1 - ended))).collect()
}
