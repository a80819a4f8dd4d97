//! Which trials a test makes, and in what order.
//!
//! Nodes seldom take just any sizes. So a test first looks for *homes*, which are sizes that the old side accepts, and
//! then moves one size at a time: to 0, to 1, past each number that the nodes hold, and far beyond what fits in memory.

use indexmap::{IndexMap, IndexSet};

use super::trial::{Sizes, Trial, Values};
use crate::dim::{Dim, MAX_SIZE, Symbol};
use crate::prove::Proposal;
use crate::prove::claim::{Claim, Source};

/// Sizes that differ from each other show swapped axes.
const DISTINCT: [i64; 6] = [2, 3, 5, 7, 4, 6];

/// Sizes that models tend to take: small ones, multiples of strides, images and a second of sound.
const USUAL: [i64; 10] = [2, 4, 6, 9, 16, 32, 64, 224, 512, 16_000];

/// Just past the reach of float16's whole numbers, a 16-bit integer, float's whole numbers, int32 and uint32.
const LARGE: [i64; 5] = [2049, (1 << 16) + 1, (1 << 24) + 1, (1 << 31) + 1, (1 << 32) + 1];

/// How many sizes are moved, and how many numbers from the nodes they are moved to.
const MAX_MOVED: usize = 6;
const MAX_LANDMARKS: usize = 6;

/// How often the first home is tried with each kind of values. Operands with few elements need many tries.
const ROUNDS: u64 = 6;

pub(super) struct Schedule {
    /// The least value of each open size.
    least: IndexMap<Symbol, i64>,
    /// The static sizes of operands, and the integers among the constants, nearest to the rewrite first.
    fixed_sizes: Vec<i64>,
    integers: Vec<i64>,
    has_open_rank: bool,
}

impl Schedule {
    pub fn of(proposal: &Proposal, claim: &Claim) -> Schedule {
        let is_compared = claim.upstream(claim.pairs.iter().flat_map(|pair| [pair.before, pair.after]));
        let mut terms: Vec<_> = claim.terms.iter().zip(is_compared).collect();
        terms.sort_by_key(|&(_, is_compared)| !is_compared);
        let operands =
            || terms.iter().filter(|(term, _)| matches!(term.source, Source::Operand(_))).map(|(term, _)| &term.fact);
        let dims = operands().flat_map(|fact| {
            fact.shape.iter().flatten().cloned().chain(fact.elements().into_iter().flatten().flatten())
        });
        let least = |symbol: Symbol| {
            let size = Dim::from(symbol.clone());
            let is_vouched_for = proposal.contract.nonempty_inputs && proposal.facts.comes_from_input_shapes(&size);
            let raised = |least: i64, bit: i32| {
                if claim.limits().is_at_least(&size, least | 1 << bit) { least | 1 << bit } else { least }
            };
            (symbol, (0..21).rev().fold(0, raised).max(is_vouched_for.into()))
        };
        let symbols: IndexSet<Symbol> = dims.flat_map(|dim| dim.symbols()).collect();

        let near = || terms.iter().rev().filter(|&&(_, is_compared)| is_compared).map(|(term, _)| &term.fact);
        let landmarks = |numbers: &mut dyn Iterator<Item = i64>| {
            let distinct: IndexSet<i64> =
                numbers.map(i64::saturating_abs).filter(|number| (2..MAX_SIZE).contains(number)).collect();
            distinct.into_iter().take(MAX_LANDMARKS).collect()
        };
        Schedule {
            least: symbols.into_iter().map(least).collect(),
            fixed_sizes: landmarks(&mut near().flat_map(|fact| fact.shape.iter().flatten()).filter_map(Dim::as_int)),
            integers: landmarks(
                &mut near().filter_map(|fact| fact.known_elements()).flatten().filter_map(|dim| dim.as_int()),
            ),
            has_open_rank: operands().any(|fact| fact.shape.is_none()),
        }
    }

    /// Sizes that the old side may accept, the most telling first.
    pub fn homes(&self) -> Vec<Trial> {
        let mut candidates = vec![self.sizes(&|position| DISTINCT[position % DISTINCT.len()])];
        for &size in USUAL.iter().chain(&self.fixed_sizes).chain(&[1]) {
            // The first size is usually a batch, which need not grow with the others.
            candidates
                .push(self.sizes(&|position| if position == 0 && size > 8 && self.least.len() > 1 { 1 } else { size }));
            candidates.push(self.sizes(&|_| size));
        }
        let mut shapes: Vec<Vec<usize>> =
            vec![vec![2, 3], vec![2, 3, 4], vec![3], vec![1, 2, 3, 4], vec![], vec![0, 1]];
        shapes.extend(
            self.fixed_sizes
                .iter()
                .map(|&size| size as usize)
                .flat_map(|size| [vec![2, size], vec![1, size, 8], vec![1, size, 8, 8]]),
        );
        shapes.truncate(if self.has_open_rank { usize::MAX } else { 1 });
        let mut homes: Vec<Trial> = Vec::new();
        for (sizes, shape) in candidates.iter().flat_map(|sizes| shapes.iter().map(move |shape| (sizes, shape))) {
            if !homes.iter().any(|home| home.sizes == *sizes && home.open_shape == *shape) {
                homes.push(Trial {
                    sizes: sizes.clone(),
                    open_shape: shape.clone(),
                    values: Values::Ordinary,
                    seed: homes.len() as u64 * ROUNDS,
                });
            }
        }
        homes
    }

    /// The trials around a home, each with whether a test must have it.
    pub fn around(&self, home: &Trial, is_first: bool) -> Vec<(Trial, bool)> {
        let with_values = |values, round: u64| Trial { values, seed: home.seed + round, ..home.clone() };
        if !is_first {
            return vec![(home.clone(), false), (with_values(Values::Whole, 0), false)];
        }
        let mut trials: Vec<_> =
            (0..).zip(Values::ALL).map(|(kind, values)| (with_values(values, 0), kind < 3)).collect();
        let with_sizes = |sizes| Trial { sizes, ..home.clone() };
        let edges = [1, 0].map(|size| self.sizes(&|_| size));
        trials.extend(edges.into_iter().filter(|sizes| *sizes != home.sizes).map(|sizes| (with_sizes(sizes), true)));

        let past = self.integers.iter().flat_map(|&number| [number, number + 1]);
        for size in [0, 1].into_iter().chain(self.fixed_sizes.iter().copied()).chain(past).chain(LARGE) {
            trials.extend(self.moved(&home.sizes, size).into_iter().map(|sizes| (with_sizes(sizes), size <= 1)));
        }
        // Broadcasting tells 0 from 1 only where the two meet.
        trials.extend(self.moved(&self.sizes(&|_| 1), 0).into_iter().map(|sizes| (with_sizes(sizes), false)));
        trials.extend((1..ROUNDS).flat_map(|round| Values::ALL.map(|values| (with_values(values, round), false))));
        trials
    }

    /// The sizes that differ from `base` in that one of them is `size`.
    fn moved(&self, base: &Sizes, size: i64) -> Vec<Sizes> {
        let movable = self.least.iter().take(MAX_MOVED).filter(|&(_, &least)| size >= least);
        movable.map(|(symbol, _)| base.clone().into_iter().chain([(symbol.clone(), size)]).collect()).collect()
    }

    /// `size` gives each open size by its position. One that would be too small counts from its least value.
    fn sizes(&self, size: &dyn Fn(usize) -> i64) -> Sizes {
        let chosen = |(position, (symbol, &least)): (usize, (&Symbol, &i64))| {
            (symbol.clone(), if size(position) < least { least + size(position) } else { size(position) })
        };
        self.least.iter().enumerate().map(chosen).collect()
    }
}
