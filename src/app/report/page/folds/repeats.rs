//! Stacking blocks that follow each other and look alike, as the layers of a network do.

use std::cmp::Reverse;

use super::{Entry, Fold, Folds, MAX_BOXES, Piece};

/// The most pieces in one block. The search takes this many passes over the pieces.
const MAX_PERIOD: usize = 200;
/// A stack must hide this many nodes, and each of only two blocks must.
const MIN_WEIGHT: usize = 6;

/// `count` blocks of `period` pieces each.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Repeat {
    start: usize,
    period: usize,
    count: usize,
}

impl Repeat {
    fn range(self) -> std::ops::Range<usize> {
        self.start..self.start + self.period * self.count
    }
}

impl Folds {
    pub(super) fn stack_repeats(&mut self, pieces: &[Piece]) -> Vec<Piece> {
        let (mut stacked, mut next) = (Vec::new(), 0);
        for repeat in find(pieces) {
            stacked.extend(&pieces[next..repeat.start]);
            stacked.push(self.stack(&pieces[repeat.range()], repeat));
            next = repeat.range().end;
        }
        stacked.extend(&pieces[next..]);
        stacked
    }

    fn stack(&mut self, pieces: &[Piece], Repeat { period, count, .. }: Repeat) -> Piece {
        let blocks: Vec<Piece> = pieces.chunks(period).map(|block| self.block(block)).collect();
        let name = self.name_of(&blocks[0]).unwrap_or_default().split(" … ").map(without_number);
        let name = name.collect::<Vec<_>>().join(" … ");
        let entries = self.bundle(blocks.clone(), MAX_BOXES);
        let stack = self.wrap(Fold { repeats: Some(count), ..Fold::named(name) }, &entries);
        for block in blocks {
            if let (Entry::Fold(block), Entry::Fold(stack)) = (block.entry, stack.entry) {
                self.folds[block].stack = Some(stack);
            }
        }
        stack
    }

    fn block(&mut self, pieces: &[Piece]) -> Piece {
        if let [only] = pieces {
            return *only;
        }
        let (name, inner) = (self.span_name(pieces), self.compress(pieces.to_vec(), MAX_BOXES));
        self.wrap(Fold::named(name), &inner)
    }
}

/// `layers.0` as `layers`.
fn without_number(name: &str) -> &str {
    name.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches(['.', '_', '-'])
}

/// Repeats that do not overlap, in order. Those that cover more nodes win, and then those with shorter blocks.
fn find(pieces: &[Piece]) -> Vec<Repeat> {
    let weight = |repeat: &Repeat| pieces[repeat.range()].iter().map(|piece| piece.weight).sum::<usize>();
    let mut found = Vec::new();
    for period in 1..=MAX_PERIOD.min(pieces.len() / 2) {
        let recurs: Vec<bool> = pieces.iter().zip(&pieces[period..]).map(|(a, b)| a.signature == b.signature).collect();
        let mut first = 0;
        for run in recurs.chunk_by(|a, b| a == b) {
            if run[0] && run.len() >= period {
                // What is left over leaves a choice of where a block begins.
                let start = (first..=first + run.len() % period).min_by_key(|&start| pieces[start].crossing);
                found.extend(start.map(|start| Repeat { start, period, count: run.len() / period + 1 }));
            }
            first += run.len();
        }
    }
    found.retain(|repeat| weight(repeat) >= MIN_WEIGHT * if repeat.count == 2 { 2 } else { 1 });
    found.sort_by_cached_key(|repeat| Reverse(weight(repeat)));
    let mut is_taken = vec![false; pieces.len()];
    found.retain(|repeat| {
        let is_free = !is_taken[repeat.range()].contains(&true);
        if is_free {
            is_taken[repeat.range()].fill(true);
        }
        is_free
    });
    found.sort_by_key(|repeat| repeat.start);
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn repeats(letters: &str) -> Vec<Repeat> {
        let piece = |letter: u8| Piece { entry: Entry::Fold(0), weight: 1, signature: letter.into(), crossing: 1 };
        find(&letters.bytes().map(piece).collect::<Vec<_>>())
    }

    #[test]
    fn the_shortest_block_that_covers_most_is_found() {
        assert_eq!(repeats("xabcabcabcabcy"), [Repeat { start: 1, period: 3, count: 4 }]);
        assert_eq!(repeats("aaaaaabcbcbc").iter().map(|found| found.period).collect::<Vec<_>>(), [1, 2]);
        assert_eq!(repeats("abab"), []);
    }
}
