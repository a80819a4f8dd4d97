//! Finding the vertices that two outlines share.
//!
//! Vertices that a hash singles out in both are paired first. Pairs then spread along the edges, which tells apart
//! the many nodes that look alike. Each round asks for less likeness than the one before.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::outline::{Operand, Outline, Vertex, hash};

/// For each outline and vertex, its counterpart in the other outline.
pub(super) type Partners = [Vec<Option<usize>>; 2];

type Key = fn(&Vertex) -> u64;

/// From the most likeness to the least.
const KEYS: [Key; 6] = [
    |vertex| hash((vertex.above, vertex.below)),
    |vertex| vertex.above,
    |vertex| vertex.below,
    Vertex::content,
    |vertex| hash((vertex.operator, vertex.attributes)),
    |vertex| vertex.operator,
];

/// The keys up to here cover a vertex's whole content.
const STRICT_KEYS: usize = 4;

pub(super) fn pair(outlines: &[Outline; 2]) -> Partners {
    let partners = outlines.each_ref().map(|outline| vec![None; outline.vertices.len()]);
    let mut pairing = Pairing { outlines, partners, pairs: Vec::new() };
    let everything =
        || outlines.each_ref().map(|outline| (0..outline.vertices.len()).map(|index| (index, 0)).collect());

    // Twins that nothing tells apart are paired one at a time, so that their neighbours follow suit.
    for [firsts, seconds] in pairing.groups(&everything(), KEYS[0]) {
        let mut seconds = seconds.into_iter();
        for first in firsts {
            if pairing.partners[0][first].is_none()
                && let Some(second) = seconds.find(|&second| pairing.partners[1][second].is_none())
            {
                pairing.join(first, second);
                pairing.spread(pairing.pairs.len() - 1, &KEYS[..1]);
            }
        }
    }
    for count in 2..=KEYS.len() {
        if count <= STRICT_KEYS {
            pairing.join_unique(&everything(), KEYS[count - 1]);
        }
        pairing.spread(0, &KEYS[..count]);
    }
    // An output that returns a constant has no neighbour to be reached from.
    let outputs = outlines.each_ref().map(|outline| {
        let vertices = outline.vertices.iter().enumerate();
        vertices.filter(|(_, vertex)| vertex.output.is_some()).map(|(index, _)| (index, 0)).collect()
    });
    pairing.join_unique(&outputs, |vertex| vertex.operator);
    pairing.partners
}

/// For each outline, vertices with a hash of how they were reached.
type Candidates = [Vec<(usize, u64)>; 2];

struct Pairing<'a> {
    outlines: &'a [Outline; 2],
    partners: Partners,
    pairs: Vec<[usize; 2]>,
}

impl Pairing<'_> {
    fn join(&mut self, first: usize, second: usize) {
        if self.partners[0][first].is_none() && self.partners[1][second].is_none() {
            (self.partners[0][first], self.partners[1][second]) = (Some(second), Some(first));
            self.pairs.push([first, second]);
        }
    }

    /// The unpaired candidates, grouped by a key.
    fn groups(&self, candidates: &Candidates, key: Key) -> Vec<[Vec<usize>; 2]> {
        let mut groups = IndexMap::<_, [Vec<usize>; 2], FxBuildHasher>::default();
        for (side, candidates) in candidates.iter().enumerate() {
            for &(index, way) in candidates.iter().filter(|&&(index, _)| self.partners[side][index].is_none()) {
                groups.entry((key(&self.outlines[side].vertices[index]), way)).or_default()[side].push(index);
            }
        }
        groups.into_values().collect()
    }

    fn join_unique(&mut self, candidates: &Candidates, key: Key) {
        for [firsts, seconds] in self.groups(candidates, key) {
            if let (&[first], &[second]) = (&firsts[..], &seconds[..]) {
                self.join(first, second);
            }
        }
    }

    /// Pairs the neighbours of the pairs from `next` on, and theirs in turn.
    fn spread(&mut self, mut next: usize, keys: &[Key]) {
        while let Some(&pair) = self.pairs.get(next) {
            next += 1;
            let neighbours = [0, 1].map(|side| {
                let vertex = &self.outlines[side].vertices[pair[side]];
                let producers = vertex.operands.iter().enumerate().filter_map(|(slot, operand)| match *operand {
                    Operand::Computed(producer, output) => Some((producer, hash(("producer", output, slot)))),
                    _ => None,
                });
                producers.chain(vertex.readers.iter().copied()).collect()
            });
            keys.iter().for_each(|&key| self.join_unique(&neighbours, key));
        }
    }
}
