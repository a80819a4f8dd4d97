//! Searching for a fast mix of precisions whose loss stays within a limit.
//!
//! Each item, such as a layer, has a ladder of precisions that ends in float32. Errors that arise in different places
//! add up nearly independently, so what each item loses by itself gives an order in which to move items up their
//! ladders. A binary search on real runs then finds how many of those moves are needed. Only real runs are trusted.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::error::Result;

/// Items are first tried in at most this many groups, and the worst groups are then halved this often.
const GROUPS: usize = 48;
const HALVINGS: usize = 16;

/// How many of the costliest moves are tried without, once the limit holds.
const RETRACTIONS: usize = 12;

/// One precision of an item.
#[derive(Clone, Copy)]
pub(super) struct Rung {
    /// A guess at its time, in units that all items share.
    pub time: f64,
    /// A guess at the energy of its error, over that of the first rung.
    pub noise: f64,
}

/// The rung of each item.
pub(super) type Mix = Vec<usize>;

/// Moving an item up to a rung from the one below.
#[derive(Clone, Copy)]
struct Move {
    item: usize,
    rung: usize,
    gain: f64,
    cost: f64,
}

/// About how many mixes a search tries at most.
pub(super) fn most_trials(items: usize) -> usize {
    items.min(GROUPS + 2 * HALVINGS) + 2 * (RETRACTIONS.min(items) + (2 * items + 1).ilog2() as usize + 1)
}

pub(super) struct Search<'a, F> {
    ladders: &'a [Vec<Rung>],
    limit: f64,
    measure: F,
    losses: FxHashMap<Mix, f64>,
    /// What each item loses on its first rung while all others are exact. A group's loss is shared out evenly.
    pub alone: Vec<f64>,
}

impl<'a, F: FnMut(&[usize]) -> Result<f64>> Search<'a, F> {
    /// `measure` gives the loss of a mix, in a unit in which independent losses add up.
    pub fn new(ladders: &'a [Vec<Rung>], limit: f64, measure: F) -> Self {
        Search { ladders, limit, measure, losses: FxHashMap::default(), alone: vec![0.0; ladders.len()] }
    }

    /// Mixes within the limit that leave something to gain, one for each order of moves. There may be none.
    pub fn run(&mut self) -> Result<Vec<Mix>> {
        let fastest = vec![0; self.ladders.len()];
        if self.holds(&fastest)? {
            return Ok(vec![fastest]);
        }
        self.measure_alone()?;
        let mut moves = Vec::new();
        for (item, ladder) in self.ladders.iter().enumerate() {
            moves.extend((1..).zip(ladder.windows(2)).map(|(rung, pair)| {
                let gain = self.alone[item].min(f64::from(f32::MAX)) * (pair[0].noise - pair[1].noise);
                Move { item, rung, gain, cost: pair[1].time - pair[0].time }
            }));
        }
        // The best gain for its time comes first. Or the largest does, since each float layer also costs conversions.
        let mut mixes = Vec::new();
        for worth in [|step: &Move| step.gain / step.cost, |step: &Move| step.gain] {
            moves.sort_by(|a, b| worth(b).total_cmp(&worth(a)));
            mixes.extend(self.fewest(&moves)?);
        }
        mixes.dedup();
        Ok(mixes)
    }

    pub fn loss(&mut self, mix: &[usize]) -> Result<f64> {
        if !self.losses.contains_key(mix) {
            let loss = (self.measure)(mix)?;
            self.losses.insert(mix.to_vec(), loss);
        }
        Ok(self.losses[mix])
    }

    /// The least loss of any mix that was tried.
    pub fn least_loss(&self) -> f64 {
        self.losses.values().copied().fold(f64::INFINITY, f64::min)
    }

    pub fn trials(&self) -> usize {
        self.losses.len()
    }

    fn exact(&self) -> Mix {
        self.ladders.iter().map(|ladder| ladder.len() - 1).collect()
    }

    fn holds(&mut self, mix: &[usize]) -> Result<bool> {
        Ok(mix == self.exact() || self.loss(mix)? <= self.limit)
    }

    fn measure_alone(&mut self) -> Result<()> {
        let (items, count) = (self.ladders.len(), self.ladders.len().min(GROUPS));
        let mut groups = Vec::new();
        for group in 0..count {
            groups.push(self.measure_group(group * items / count..(group + 1) * items / count)?);
        }
        for _ in 0..HALVINGS {
            groups.retain(|(group, _)| group.len() > 1);
            groups.sort_by(|a, b| a.1.total_cmp(&b.1));
            let Some((worst, _)) = groups.pop() else { break };
            let middle = worst.start + worst.len() / 2;
            groups.extend([self.measure_group(worst.start..middle)?, self.measure_group(middle..worst.end)?]);
        }
        Ok(())
    }

    fn measure_group(&mut self, group: Range<usize>) -> Result<(Range<usize>, f64)> {
        let mut mix = self.exact();
        mix[group.clone()].fill(0);
        let loss = self.loss(&mix)?;
        self.alone[group.clone()].fill(loss / group.len() as f64);
        Ok((group, loss))
    }

    /// Makes the fewest of the first moves that keep the limit, and takes back those that prove needless.
    fn fewest(&mut self, moves: &[Move]) -> Result<Option<Mix>> {
        let after = |count: usize, items: usize| {
            let mut mix = vec![0; items];
            moves[..count].iter().for_each(|step| mix[step.item] = step.rung.max(mix[step.item]));
            mix
        };
        let (mut too_few, mut enough, items) = (0, moves.len(), self.ladders.len());
        while enough - too_few > 1 {
            let count = too_few.midpoint(enough);
            *(if self.holds(&after(count, items))? { &mut enough } else { &mut too_few }) = count;
        }
        let (mut mix, mut made) = (after(enough, items), moves[..enough].to_vec());
        // A move whose gain alone is beyond the limit cannot be taken back.
        made.retain(|step| step.gain <= self.limit);
        made.sort_by(|a, b| b.cost.total_cmp(&a.cost));
        for step in made.into_iter().take(RETRACTIONS) {
            let mut without = mix.clone();
            without[step.item] = step.rung - 1;
            if mix[step.item] == step.rung && self.holds(&without)? {
                mix = without;
            }
        }
        Ok((mix != self.exact()).then_some(mix))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The mixes for items with these losses and times in float32, where losses simply add up.
    fn mixes(items: &[(f64, f64)], limit: f64) -> Vec<Mix> {
        let ladder = |&(_, time): &(f64, f64)| vec![Rung { time: 0.0, noise: 1.0 }, Rung { time, noise: 0.0 }];
        let ladders: Vec<_> = items.iter().map(ladder).collect();
        let loss = |mix: &[usize]| Ok(items.iter().zip(mix).map(|(item, &rung)| item.0 * (1 - rung) as f64).sum());
        Search::new(&ladders, limit, loss).run().unwrap()
    }

    #[test]
    fn one_bad_item_among_many_is_found() {
        let mut items = vec![(0.001, 1.0); 1000];
        items[613].0 = 5.0;
        let found = mixes(&items, 1.5);
        assert_eq!(Vec::from_iter((0..1000).filter(|&item| found[0][item] == 1)), [613]);
    }

    #[test]
    fn cheap_moves_and_large_ones_are_both_offered() {
        assert_eq!(mixes(&[(3.0, 10.0), (2.0, 1.0), (2.0, 1.0)], 4.0), [[0, 1, 1], [1, 0, 0]]);
    }

    #[test]
    fn a_limit_that_needs_float32_throughout_has_no_mix() {
        assert_eq!(mixes(&[(1.0, 1.0), (2.0, 1.0)], 3.0), [[0, 0]]);
        assert!(mixes(&[(1.0, 1.0), (2.0, 1.0)], 0.5).is_empty());
    }
}
