//! Gathering the nodes that differ into connected pieces.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::outline::{Operand, Outline, Vertex};
use super::pairing::Partners;
use super::{Change, Diff, Region};
use crate::ir::ValueId;

/// Disjoint sets of the vertices of both outlines, the second's numbered after the first's.
struct Sets(Vec<usize>);

impl Sets {
    fn root(&mut self, mut member: usize) -> usize {
        while self.0[member] != member {
            self.0[member] = self.0[self.0[member]];
            member = self.0[member];
        }
        member
    }

    fn unite(&mut self, a: usize, b: usize) {
        let root = self.root(a);
        self.0[root] = self.root(b);
    }
}

pub(super) fn gather(outlines: &[Outline; 2], partners: &Partners, diff: &mut Diff) {
    let [first, second] = outlines.each_ref().map(|outline| &outline.vertices);
    let number = |side: usize, index: usize| side * first.len() + index;
    let mut sets = Sets((0..first.len() + second.len()).collect());
    let mut changes = vec![BTreeSet::new(); sets.0.len()];
    let is_lone = |side: usize, index: usize| partners[side][index].is_none();

    for (old, new) in partners[0].iter().enumerate().filter_map(|(old, new)| Some((old, (*new)?))) {
        let found = compare(&first[old], &second[new], partners);
        diff.common += usize::from(found.is_empty() && first[old].node.is_some());
        if let Some(name) = first[old].output.as_ref().filter(|_| !found.is_empty()) {
            diff.interface.push(format!("output `{name}` returns another value"));
        }
        sets.unite(number(0, old), number(1, new));
        (changes[number(0, old)], changes[number(1, new)]) = (found.clone(), found);
        // What feeds the same slot of the same node does the same job.
        for pair in first[old].operands.iter().zip(&second[new].operands) {
            if let (&Operand::Computed(was, _), &Operand::Computed(is, _)) = pair
                && is_lone(0, was)
                && is_lone(1, is)
            {
                sets.unite(number(0, was), number(1, is));
            }
        }
    }

    let differs = |side: usize, index: usize| {
        outlines[side].vertices[index].node.is_some()
            && (is_lone(side, index) || !changes[number(side, index)].is_empty())
    };
    let differing = |side: usize| (0..partners[side].len()).filter(move |&index| differs(side, index));
    for (side, outline) in outlines.iter().enumerate() {
        for index in differing(side) {
            // Two neighbours that merely have other weights stay apart, or a retrained model would be one region.
            let joins = |&other: &usize| differs(side, other) && (is_lone(side, index) || is_lone(side, other));
            for producer in outline.vertices[index].producers().filter(joins) {
                sets.unite(number(side, index), number(side, producer));
            }
        }
    }

    let mut regions = IndexMap::<usize, Region>::new();
    for (side, outline) in outlines.iter().enumerate() {
        for index in differing(side) {
            let region = regions.entry(sets.root(number(side, index))).or_default();
            if side == 0 { &mut region.before } else { &mut region.after }.extend(outline.vertices[index].node);
            region.changes.extend(&changes[number(side, index)]);
            if let Some(new) = partners[side][index].filter(|_| side == 0) {
                region.constants.extend(changed_constants(&first[index], &second[new]));
            }
        }
    }
    diff.regions = regions.into_values().collect();
}

fn changed_constants(old: &Vertex, new: &Vertex) -> impl Iterator<Item = [ValueId; 2]> {
    old.operands.iter().zip(&new.operands).filter_map(|pair| match pair {
        (&Operand::Constant(old, was), &Operand::Constant(new, is)) if was != is => Some([old, new]),
        _ => None,
    })
}

/// An operand that comes from a node without a partner is that node's difference, and not its reader's.
fn compare(old: &Vertex, new: &Vertex, partners: &Partners) -> BTreeSet<Change> {
    let mut changes = BTreeSet::new();
    changes.extend((old.attributes != new.attributes).then_some(Change::Attributes));
    changes.extend((old.operands.len() != new.operands.len()).then_some(Change::Operands));
    for (&was, &is) in old.operands.iter().zip(&new.operands) {
        changes.extend(match (was, is) {
            (Operand::Computed(producer, _), _) if partners[0][producer].is_none() => None,
            (_, Operand::Computed(producer, _)) if partners[1][producer].is_none() => None,
            (Operand::Computed(was, from), Operand::Computed(is, to)) => {
                (partners[0][was] != Some(is) || from != to).then_some(Change::Operands)
            }
            (Operand::Constant(_, was), Operand::Constant(_, is)) => (was != is).then_some(Change::Constants),
            _ => (was != is).then_some(Change::Operands),
        });
    }
    changes
}
