//! Which data flows through each old and each new node of a patch.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Edit;
use crate::infer;
use crate::ir::{Model, NodeId, ValueId};
use crate::ops::Trait;

/// How many nodes may lie between two that undo each other.
const LONGEST_DETOUR: usize = 8;

/// A set of the patch's computed operands, with a bit for each. Beyond 64, operands share bits.
type Operands = u64;

pub(super) struct Flow<'a> {
    model: &'a Model,
    added: &'a [NodeId],
    /// The operands whose elements reach each removed and each added node.
    seen: FxHashMap<NodeId, Operands>,
    /// The removed nodes whose work is still done, in order: the matched ones, and those that fed them an operand.
    pub working: Vec<NodeId>,
    matched: FxHashSet<NodeId>,
    /// The new node, if there is just one, that stands for a whole block.
    fused: Option<NodeId>,
}

impl<'a> Flow<'a> {
    pub fn of(edit: &Edit<'a>) -> Flow<'a> {
        let Edit { model, removal, matched, spliced, replaced, .. } = *edit;
        let added = &spliced.nodes[..];
        let read = added.iter().flat_map(|&node| data(model, node)).chain(replaced.iter().map(|&(_, new)| new));
        let is_new = |value: ValueId| model[value].producer().is_some_and(|node| added.binary_search(&node).is_ok());
        let mut bits = FxHashMap::<ValueId, Operands>::default();
        for operand in read.filter(|&value| model[value].constant().is_none() && !is_new(value)) {
            let next = 1 << (bits.len() % Operands::BITS as usize);
            bits.entry(operand).or_insert(next);
        }

        let mut removed: Vec<NodeId> = removal.nodes.iter().copied().collect();
        removed.sort_by(|&a, &b| model.compare_places(a, b));
        let mut seen = FxHashMap::<NodeId, Operands>::default();
        for &node in removed.iter().chain(added) {
            let reaching = |value| bits.get(&value).or_else(|| seen.get(&model[value].producer()?)).copied();
            let operands = data(model, node).filter_map(reaching).fold(0, |all, some| all | some);
            seen.insert(node, operands);
        }
        let is_block = |&&node: &&NodeId| !model[node].op().domain().is_empty() || model[node].op().is("Attention");
        let mut blocks = added.iter().filter(is_block);
        let fused = blocks.next().copied().filter(|_| blocks.next().is_none() && matched.len() > 1);
        let matched = matched.iter().copied().collect();
        let mut flow = Flow { model, added, seen, working: Vec::new(), matched, fused };
        flow.working = removed.into_iter().filter(|&node| flow.is_working(node)).collect();
        flow
    }

    pub fn is_working(&self, node: NodeId) -> bool {
        self.matched.contains(&node) || self.seen[&node] != 0
    }

    /// The old and the new node, wherever each is the only one to apply some operator to some data.
    pub fn only_of_their_kind(&self) -> Vec<(NodeId, NodeId)> {
        if self.added.is_empty() {
            return Vec::new();
        }
        let mut kinds = FxHashMap::<_, [Vec<NodeId>; 2]>::default();
        for (side, nodes) in [&self.working[..], self.added].into_iter().enumerate() {
            for &node in nodes {
                let op = self.model[node].op();
                kinds.entry((op.domain(), &op.op_type, self.seen[&node])).or_default()[side].push(node);
            }
        }
        let alone = kinds.into_values().filter(|sides| sides.iter().all(|side| side.len() == 1));
        alone.map(|[old, new]| (old[0], new[0])).filter(|&(old, new)| !self.only_prepares(new, old)).collect()
    }

    /// Whether a new node only computes an operand for a fused operator, and so does nothing of an old one's work.
    fn only_prepares(&self, new: NodeId, old: NodeId) -> bool {
        let (is, was) = (&self.model[new], &self.model[old]);
        let repeats = || {
            is.op().op_type == was.op().op_type && is.inputs().iter().any(|x| x.is_some() && was.inputs().contains(x))
        };
        self.fused.is_some_and(|fused| new < fused) && !self.only_moves(new) && !repeats()
    }

    /// Rules out the new nodes that see none of the old one's data, and those that only move data, unless the old one
    /// moved it in the same way or is all that they replace. A test that would rule out all of them is left out.
    pub fn able_to_do(&self, old: NodeId, takers: &[NodeId]) -> Vec<NodeId> {
        let narrow = |nodes: Vec<NodeId>, test: &dyn Fn(NodeId) -> bool| {
            let passing: Vec<NodeId> = nodes.iter().copied().filter(|&node| test(node)).collect();
            if passing.is_empty() { nodes } else { passing }
        };
        let is_alike =
            |new: NodeId| self.working.len() == 1 || self.model[new].op().op_type == self.model[old].op().op_type;
        let able = narrow(takers.to_vec(), &|new| !self.only_prepares(new, old));
        let able = narrow(able, &|new| !self.only_moves(new) || (self.only_moves(old) && is_alike(new)));
        narrow(able, &|new| self.seen[&old] & self.seen[&new] != 0)
    }

    /// Whether a node is handed the elements of a value through a short chain of others.
    pub fn passes_on(&self, value: ValueId, node: NodeId) -> bool {
        let first_operand = |node: NodeId| data(self.model, node).next();
        let chain = std::iter::successors(first_operand(node), |&step| first_operand(self.model[step].producer()?));
        chain.take(LONGEST_DETOUR).any(|step| step == value)
    }

    fn only_moves(&self, node: NodeId) -> bool {
        infer::entry(self.model, node).is_some_and(|entry| entry.moves(0) || entry.has(Trait::Converts))
    }
}

/// The operands whose elements a node reads.
fn data(model: &Model, node: NodeId) -> impl Iterator<Item = ValueId> {
    let entry = infer::entry(model, node);
    let is_read = move |slot| entry.is_none_or(|entry| entry.role(slot).reads_elements());
    model[node].inputs().iter().enumerate().filter_map(move |(slot, &input)| input.filter(|_| is_read(slot)))
}
