//! Decision trees in one flat array, and walking them.

use std::ops::Range;

use crate::error::{Result, ensure};
use crate::ops::compute::support::filled;
use crate::ops::ml::{rows_and_columns, singles};
use crate::support::interrupt;
use crate::tensor::{DType, Element, Tensor};

/// Marks a place as that of a leaf, and not of a branch.
pub(super) const LEAF: u32 = 1 << 31;

/// How many samples go through one tree before the next, so that the tree stays in the cache.
const BLOCK: usize = 256;

/// How many samples go down a tree side by side, so that their loads from memory overlap.
const LANES: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Test {
    AtMost,
    Below,
    AtLeast,
    Above,
    Equal,
    Unequal,
    /// The threshold is the position of one of the forest's sets.
    Member,
}

pub(super) struct Branch {
    pub threshold: f64,
    pub feature: u32,
    pub test: Test,
    pub passes_nan: bool,
    /// The place to go on from if the test fails, and if it passes.
    pub next: [u32; 2],
}

/// How the votes of the trees for one target are combined.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Aggregate {
    Average,
    Sum,
    Min,
    Max,
}

#[derive(Default)]
pub(super) struct Forest {
    pub roots: Vec<u32>,
    pub branches: Vec<Branch>,
    /// The votes of each leaf.
    pub leaves: Vec<Range<u32>>,
    /// A target, and the weight that it gets.
    pub votes: Vec<(u32, f64)>,
    pub sets: Vec<Vec<f64>>,
    pub targets: usize,
    /// The columns that an input must have. [`Forest::checked`] finds it.
    pub features: usize,
    /// Whether every test is `x <= threshold` and fails on NaN, as in most of scikit-learn's trees.
    pub is_plain: bool,
}

impl Forest {
    /// Makes sure that every walk stays inside the arrays, and ends.
    pub fn checked(mut self) -> Result<Forest> {
        let exists = |&place: &u32| {
            ((place & !LEAF) as usize) < if place < LEAF { self.branches.len() } else { self.leaves.len() }
        };
        let children = || self.branches.iter().flat_map(|branch| &branch.next);
        ensure!(self.roots.iter().chain(children()).all(exists), "a tree leads to a node that does not exist");
        let targets = self.targets;
        ensure!(self.votes.iter().all(|vote| (vote.0 as usize) < targets), "a leaf votes beyond the {targets} targets");

        // Branches without a parent are taken away until only cycles are left.
        let mut parents = vec![0u32; self.branches.len()];
        children().filter(|&&child| child < LEAF).for_each(|&child| parents[child as usize] += 1);
        let mut free: Vec<usize> = (0..parents.len()).filter(|&branch| parents[branch] == 0).collect();
        while let Some(branch) = free.pop() {
            for child in
                self.branches[branch].next.into_iter().filter(|&child| child < LEAF).map(|child| child as usize)
            {
                parents[child] -= 1;
                free.extend((parents[child] == 0).then_some(child));
            }
        }
        ensure!(parents.iter().all(|&count| count == 0), "a tree has a cycle");

        self.features = self.branches.iter().map(|branch| branch.feature as usize + 1).max().unwrap_or(0);
        self.is_plain = self.branches.iter().all(|branch| branch.test == Test::AtMost && !branch.passes_nan);
        Ok(self)
    }

    /// The combined votes for each sample and target, or `None` where there was no vote.
    pub fn predict(&self, x: &Tensor, aggregate: Aggregate) -> Result<Vec<Option<f64>>> {
        let [rows, columns] = rows_and_columns(x)?;
        ensure!(columns >= self.features, "its trees read {} features, but its input has {columns}", self.features);
        let mut scores = filled(&[rows, self.targets], None)?;
        if x.dtype() == DType::F64 {
            self.collect(&x.values::<f64>()?, columns, aggregate, &mut scores)?;
        } else {
            self.collect(&singles(x)?, columns, aggregate, &mut scores)?;
        }
        if aggregate == Aggregate::Average {
            scores.iter_mut().flatten().for_each(|sum| *sum /= self.roots.len() as f64);
        }
        Ok(scores)
    }

    /// Sums are rounded to the type of the samples, as in ONNX Runtime, so that an even vote comes out the same way.
    fn collect<T: Element>(
        &self,
        x: &[T],
        columns: usize,
        aggregate: Aggregate,
        scores: &mut [Option<f64>],
    ) -> Result<()> {
        let combine = |old: f64, weight: f64| match aggregate {
            Aggregate::Sum | Aggregate::Average => T::from_f64(old + weight).to_f64(),
            Aggregate::Min => old.min(weight),
            Aggregate::Max => old.max(weight),
        };
        for (block, scores) in scores.chunks_mut(BLOCK * self.targets).enumerate() {
            interrupt::check()?;
            for &root in &self.roots {
                for (group, scores) in scores.chunks_mut(LANES * self.targets).enumerate() {
                    let (samples, mut places) = (&x[(block * BLOCK + group * LANES) * columns..], [root; LANES]);
                    let places = &mut places[..scores.len() / self.targets];
                    match self.is_plain {
                        true => self.descend(samples, columns, places, |branch, value| value <= branch.threshold),
                        false => self.descend(samples, columns, places, |branch, value| self.passes(branch, value)),
                    }
                    for (leaf, scores) in places.iter().zip(scores.chunks_mut(self.targets)) {
                        let votes = &self.leaves[(leaf & !LEAF) as usize];
                        for &(target, weight) in &self.votes[votes.start as usize..votes.end as usize] {
                            let score = &mut scores[target as usize];
                            *score = Some(score.map_or(weight, |old| combine(old, weight)));
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Moves the place of each sample down to a leaf.
    fn descend<T: Element>(
        &self,
        samples: &[T],
        columns: usize,
        places: &mut [u32],
        passes: impl Fn(&Branch, f64) -> bool,
    ) {
        while places.iter().any(|&place| place < LEAF) {
            for (sample, place) in places.iter_mut().enumerate() {
                if let Some(branch) = self.branches.get(*place as usize) {
                    let value = samples[sample * columns + branch.feature as usize].to_f64();
                    *place = branch.next[usize::from(passes(branch, value))];
                }
            }
        }
    }

    fn passes(&self, branch: &Branch, value: f64) -> bool {
        let passes = match branch.test {
            Test::AtMost => value <= branch.threshold,
            Test::Below => value < branch.threshold,
            Test::AtLeast => value >= branch.threshold,
            Test::Above => value > branch.threshold,
            Test::Equal => value == branch.threshold,
            Test::Unequal => value != branch.threshold,
            Test::Member => self.sets[branch.threshold as usize].contains(&value),
        };
        passes | (branch.passes_nan & value.is_nan())
    }
}
