//! Gathering the nodes that differ into small pieces, each of which leads up to one value.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::outline::{Operand, Outline, Vertex};
use super::pairing::Partners;
use super::{Change, Diff, Region, ends};
use crate::ir::ValueId;
use crate::support::disjoint_sets::DisjointSets;

/// Adds the differing regions to `diff`, with the count of common nodes and the outputs that changed.
pub(super) fn gather(outlines: &[Outline; 2], partners: &Partners, diff: &mut Diff) {
    let count = partners[0].len() + partners[1].len();
    let mut gathering =
        Gathering { outlines, partners, sets: DisjointSets::new(count), changes: vec![BTreeSet::new(); count] };
    gathering.compare_partners(diff);
    let ends = ends::find(outlines, partners, |side, index| gathering.differs((side, index)));
    gathering.join_readers(&ends);
    diff.regions = gathering.into_regions();
}

/// A vertex of either outline: the side, 0 or 1, and its index there.
type Place = (usize, usize);

struct Gathering<'a> {
    outlines: &'a [Outline; 2],
    partners: &'a Partners,
    /// The vertices that belong together, by [`number`](Self::number).
    sets: DisjointSets,
    /// How each vertex differs from its partner, likewise.
    changes: Vec<BTreeSet<Change>>,
}

impl<'a> Gathering<'a> {
    /// The second outline's vertices are numbered after the first's.
    fn number(&self, (side, index): Place) -> usize {
        side * self.partners[0].len() + index
    }

    fn vertex(&self, (side, index): Place) -> &'a Vertex {
        &self.outlines[side].vertices[index]
    }

    fn is_lone(&self, (side, index): Place) -> bool {
        self.partners[side][index].is_none()
    }

    fn differs(&self, place: Place) -> bool {
        self.vertex(place).node.is_some() && (self.is_lone(place) || !self.changes[self.number(place)].is_empty())
    }

    fn differing(&self) -> Vec<Place> {
        let places = (0..2).flat_map(|side| (0..self.partners[side].len()).map(move |index| (side, index)));
        places.filter(|&place| self.differs(place)).collect()
    }

    fn unite(&mut self, a: Place, b: Place) {
        self.sets.unite(self.number(a), self.number(b));
    }

    fn compare_partners(&mut self, diff: &mut Diff) {
        for (index, &partner) in self.partners[0].iter().enumerate() {
            let Some(partner) = partner else { continue };
            let (old, new) = (self.vertex((0, index)), self.vertex((1, partner)));
            let found = compare(old, new, self.partners);
            diff.common += usize::from(found.is_empty() && old.node.is_some());
            if let Some(name) = old.output.as_ref().filter(|_| !found.is_empty()) {
                diff.interface.push(format!("output `{name}` returns another value"));
            }
            self.unite((0, index), (1, partner));
            for number in [self.number((0, index)), self.number((1, partner))] {
                self.changes[number] = found.clone();
            }
        }
    }

    /// Goes from the outputs to the inputs. A node that is not the end of a region joins its differing readers if they
    /// are all in one, so what many layers share stays apart from each of them.
    fn join_readers(&mut self, ends: &[[usize; 2]]) {
        let mut is_end = vec![false; self.changes.len()];
        for &[was, is] in ends {
            self.unite((0, was), (1, is));
            (is_end[self.number((0, was))], is_end[self.number((1, is))]) = (true, true);
        }
        for place @ (side, _) in self.differing().into_iter().rev() {
            if is_end[self.number(place)] {
                continue;
            }
            // Two neighbours that merely have other weights stay apart, or a retrained model would be one region.
            let readers = self.vertex(place).readers.iter().map(|&(reader, _)| (side, reader));
            let joinable =
                readers.filter(|&reader| self.differs(reader) && (self.is_lone(place) || self.is_lone(reader)));
            let numbers: Vec<usize> = joinable.map(|reader| self.number(reader)).collect();
            let regions: BTreeSet<usize> = numbers.into_iter().map(|number| self.sets.root(number)).collect();
            if let Some(&region) = regions.first().filter(|_| regions.len() == 1) {
                self.sets.unite(self.number(place), region);
            }
        }
    }

    fn into_regions(mut self) -> Vec<Region> {
        let mut regions = IndexMap::<usize, Region>::new();
        for place @ (side, index) in self.differing() {
            let (number, vertex) = (self.number(place), self.vertex(place));
            let region = regions.entry(self.sets.root(number)).or_default();
            region.changes.extend(&self.changes[number]);
            if side == 1 {
                region.after.extend(vertex.node);
                continue;
            }
            region.before.extend(vertex.node);
            if let Some(partner) = self.partners[0][index] {
                region.constants.extend(changed_constants(vertex, self.vertex((1, partner))));
            }
        }
        regions.into_values().collect()
    }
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
