//! Random choices.

use std::cell::RefCell;
use std::ops::RangeInclusive;

use rand::distr::uniform::SampleUniform;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

/// A source of choices that can be asked within the arguments of another call.
pub struct Chance(RefCell<Pcg64>);

impl Chance {
    pub fn new(seed: u64) -> Chance {
        Chance(RefCell::new(Pcg64::seed_from_u64(seed)))
    }

    pub fn range<T: SampleUniform + PartialOrd>(&self, range: RangeInclusive<T>) -> T {
        self.0.borrow_mut().random_range(range)
    }

    pub fn percent(&self, share: u32) -> bool {
        self.range(1..=100) <= share
    }

    pub fn coin(&self) -> bool {
        self.percent(50)
    }

    /// Whether to break one condition of a pattern. Most patterns have several, and should often stay whole.
    pub fn miss(&self) -> bool {
        self.percent(7)
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.range(0..=choices.len() - 1)].clone()
    }

    /// `usual`, or else one of the near misses.
    pub fn mostly<T: Clone>(&self, usual: T, misses: &[T]) -> T {
        if self.miss() { self.pick(misses) } else { usual }
    }

    /// One of the items, if there is any.
    pub fn any<T: Clone>(&self, items: impl IntoIterator<Item = T>) -> Option<T> {
        let items: Vec<T> = items.into_iter().collect();
        (!items.is_empty()).then(|| self.pick(&items))
    }

    pub fn shuffled<T>(&self, items: impl IntoIterator<Item = T>) -> Vec<T> {
        let mut items: Vec<T> = items.into_iter().collect();
        items.shuffle(&mut *self.0.borrow_mut());
        items
    }

    /// At least one of the axes, unless there are none, in any order.
    pub fn some_axes(&self, rank: usize) -> Vec<usize> {
        let mut axes = self.shuffled(0..rank);
        axes.truncate(self.pick(&[1, 1, 2, 2, 4]));
        axes
    }

    /// `count` numbers from a range.
    pub fn numbers(&self, count: usize, range: RangeInclusive<i64>) -> Vec<i64> {
        (0..count).map(|_| self.range(range.clone())).collect()
    }
}
