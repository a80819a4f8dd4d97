//! Choosing the nodes that run on blocked data.
//!
//! Every Conv that can enter the layout by itself does, as its kernel is the point of it all. Any other node that has
//! a blocked form may go either way. A value costs one reorder if its producer and a reader go different ways, and a
//! fusion into a Conv saves one node. Those costs make the choice a minimum cut, which is solved exactly.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::epilogue::{self, SUMS};
use super::form::{Form, channels};
use super::reorders;
use crate::ir::{NCHWC, NodeId, Use, ValueId};
use crate::ops::nchwc::{Block, ConvKind, TO_CHANNELS_LAST};
use crate::rewrite::{Node, Value};
use crate::support::min_cut::{FORBIDDEN, INSIDE, Network, OUTSIDE, Vertex};

/// The cost of one more node.
const NODE: u64 = 1024;

/// Settles ties in favour of the blocked kernel, which is the faster one.
const FASTER_KERNEL: u64 = 1;

/// The nodes to convert.
pub(super) fn choose(any: Node, block: Block) -> FxHashSet<NodeId> {
    let model = any.model();
    let nodes = || model.nested_nodes(model.main()).into_iter().map(|id| any.node(id));
    if !nodes().any(|node| node.op().op_type.ends_with("Conv") && node.op().domain() != NCHWC) {
        return FxHashSet::default();
    }
    let mut choice = Choice {
        block,
        network: Network::new(),
        sides: FxHashMap::default(),
        readers: IndexMap::default(),
        open: FxHashMap::default(),
    };
    for node in nodes() {
        if let Ok(form) = Form::of(node, block) {
            choice.add(node, &form);
        }
    }
    choice.charge_reorders(any);
    let is_inside = choice.network.solve();
    choice.sides.into_iter().filter(|&(_, side)| is_inside[side]).map(|(node, _)| node).collect()
}

struct Choice {
    block: Block,
    network: Network,
    /// The side of each node that has a blocked form.
    sides: FxHashMap<NodeId, Vertex>,
    /// For each value that such a node reads or writes, those that would read it blocked, and whether they can enter.
    readers: IndexMap<ValueId, Readers, FxBuildHasher>,
    /// The values that a blocked Conv would write, with room to fuse more.
    open: FxHashMap<ValueId, OpenConv>,
}

#[derive(Default)]
struct Readers {
    /// The nodes that need the value blocked if they are.
    blocked: FxHashSet<NodeId>,
    /// The nodes that can read it either way.
    indifferent: FxHashSet<NodeId>,
    channels: usize,
}

struct OpenConv {
    /// The nodes that must all be blocked for the Conv to write the value.
    sides: Vec<Vertex>,
    has_residual: bool,
}

/// Whether a Conv with less than a block of inputs should pad them rather than leave the layout to read them.
pub(super) fn reads_padded(inputs: usize, block: Block) -> bool {
    2 * inputs >= block.size()
}

impl Choice {
    /// Enters a node that has a blocked form, with the values that it would read and write blocked.
    fn add(&mut self, node: Node, form: &Form) {
        let mut inputs: Vec<_> = form.blocked_inputs().into_iter().map(|x| (x, channels(x).unwrap_or(1))).collect();
        if let Form::Conv(conv) = form {
            let (outputs, per_group) = (conv.weights.shape()[0], conv.weights.shape()[1]);
            // The weights tell the channels even where inference cannot. Those of groups fill whole blocks.
            match conv.kind {
                ConvKind::Dense | ConvKind::Grouped => inputs[0].1 = per_group,
                ConvKind::Depthwise => inputs[0].1 = outputs,
                ConvKind::PlainInput if reads_padded(per_group, self.block) => {
                    self.readers.entry(conv.x.id).or_default().indifferent.insert(node.id);
                }
                ConvKind::PlainInput => {}
            }
        }
        let can_enter = inputs.iter().all(|&(_, channels)| channels.is_multiple_of(Block::REORDER_STEP));
        let side = if can_enter && matches!(form, Form::Conv(_)) { INSIDE } else { self.network.item() };
        self.sides.insert(node.id, side);
        for (x, channels) in inputs {
            let readers = self.readers.entry(x.id).or_default();
            readers.blocked.insert(node.id);
            readers.channels = channels;
        }
        for y in node.outputs() {
            self.readers.entry(y.id).or_default();
        }

        match form {
            Form::Conv(_) | Form::Spatial { .. } => self.network.charge(&[INSIDE], &[side], FASTER_KERNEL),
            Form::Same(operands) => {
                let upsamples = operands.iter().filter(|operand| operand.repeats != [1, 1]).count();
                self.network.charge(&[side], &[OUTSIDE], NODE * upsamples as u64);
            }
            Form::PerChannel { .. } => {}
        }
        self.reward_fusion(node, form, side);
    }

    /// A sum or an activation that a blocked Conv could take in costs a node unless both are blocked.
    fn reward_fusion(&mut self, node: Node, form: &Form, side: Vertex) {
        let Some(y) = node.output_at(0) else { return };
        let open = match form {
            Form::Conv(_) if epilogue::has_activation(node) => return,
            Form::Conv(conv) => OpenConv { sides: vec![side], has_residual: conv.residual.is_some() },
            Form::PerChannel { .. } => OpenConv { sides: vec![side], has_residual: false },
            Form::Spatial { .. } => return,
            Form::Same(operands) => {
                let is_sum = SUMS.iter().any(|name| node.is(name)) && operands.len() == 2 && node.optional(2).is_none();
                if !is_sum && !epilogue::can_apply(node) {
                    return;
                }
                let is_open = |x: &Value| self.open.get(&x.id).is_some_and(|open| !(is_sum && open.has_residual));
                let whole = operands.iter().filter(|operand| operand.repeats == [1, 1]).map(|operand| operand.value);
                let fused = whole
                    .filter(|x| x.sole_reader().is_some_and(|_| is_open(x)))
                    .find(|x| x.producer().is_some_and(|producer| producer.shares_graph(node)));
                let Some(OpenConv { mut sides, .. }) = fused.and_then(|x| self.open.remove(&x.id)) else { return };
                sides.push(side);
                self.network.charge(&[INSIDE], &sides, NODE);
                if !is_sum {
                    return;
                }
                OpenConv { sides, has_residual: true }
            }
        };
        self.open.insert(y.id, open);
    }

    /// Prices each value for leaving the layout, and for entering it.
    fn charge_reorders(&mut self, any: Node) {
        for (&id, readers) in &self.readers {
            let value = any.value(id);
            let producer = value.producer().and_then(|node| self.sides.get(&node.id)).copied().unwrap_or(OUTSIDE);
            let mut blocked: Vec<Vertex> = readers.blocked.iter().map(|reader| self.sides[reader]).collect();
            blocked.sort_unstable();

            let side_of = |reader: &Use| match *reader {
                Use::Node(node, _) if readers.blocked.contains(&node) => self.sides[&node],
                Use::Node(node, _) if readers.indifferent.contains(&node) => self.sides[&node],
                // ReorderOutput takes the place of this Transpose.
                Use::Node(node, _) if reorders::is_transpose(any.node(node), TO_CHANNELS_LAST) => INSIDE,
                _ => OUTSIDE,
            };
            let all: Vec<Vertex> = any.model()[id].uses().iter().map(side_of).collect();
            self.network.charge(&[producer], &all, NODE);

            let is_there = |reader: &NodeId| reorders::existing(value, any.node(*reader)).is_some();
            if readers.blocked.iter().all(is_there) {
                continue;
            }
            if !readers.channels.is_multiple_of(Block::REORDER_STEP) {
                self.network.charge(&blocked, &[producer], FORBIDDEN);
            } else if reorders::entrance(value).1 {
                // ReorderInput takes the place of the Transpose, unless someone still reads that.
                self.network.charge(&blocked, &all, NODE);
            } else {
                self.network.charge(&blocked, &[producer], NODE);
            }
        }
    }
}
