//! Telling which of two models is faster on a noisy machine.
//!
//! The two take turns, so a machine that slows down slows both. Each round gives one ratio. The race goes on
//! until their median is clearly below 1, or has no chance left, so a noisy machine gets more rounds than a quiet one.

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use crate::error::Result;
use crate::ir::Model;
use crate::runtimes::runtime::Runtime;
use crate::runtimes::{Session, Tensors};
use crate::support::interrupt;
use crate::support::quantiles::median;

const MOST_ROUNDS: usize = 25;

/// Quick rounds are the noisiest and the cheapest, so a race lasts for the first time or for five rounds. After the
/// second time and five rounds, it ends whatever the noise.
const LEAST_TIME: Duration = Duration::from_millis(300);
const MOST_TIME: Duration = Duration::from_secs(4);

/// A gain below 1% can come from where the weights happen to lie in memory.
const LEAST_GAIN: f64 = 0.99;

/// By how many standard errors the median must be below 1.
const SIGNIFICANCE: f64 = 2.0;

/// A loaded model that has run once on each set of inputs.
pub(super) struct Contender<'a> {
    session: Box<dyn Session>,
    inputs: &'a [Tensors],
    /// The outputs of those first runs.
    pub outputs: Vec<Tensors>,
    /// For each set of inputs, the runs that fill a turn.
    runs: Vec<NonZeroUsize>,
}

impl<'a> Contender<'a> {
    pub fn open(runtime: &dyn Runtime, model: &Model, inputs: &'a [Tensors], turn: Duration) -> Result<Contender<'a>> {
        let mut session = runtime.open(model)?;
        let first = inputs.iter().map(|inputs| session.time(inputs, NonZeroUsize::MIN));
        let (outputs, times): (Vec<Tensors>, Vec<Duration>) = first.collect::<Result<_>>()?;
        let mut runs = Vec::new();
        for (inputs, first) in inputs.iter().zip(times) {
            // A first run also allocates, which only a long one makes up for.
            let time = if first > 20 * turn { first } else { session.time(inputs, NonZeroUsize::MIN)?.1 };
            let count = turn.div_duration_f64(time.max(Duration::from_micros(5))) as usize;
            runs.push(NonZeroUsize::MIN.saturating_add(count));
        }
        Ok(Contender { session, inputs, outputs, runs })
    }

    /// The seconds of one run, as a geometric mean over the sets of inputs.
    pub fn take_turn(&mut self) -> Result<f64> {
        let mut logarithms = 0.0;
        for (inputs, &runs) in self.inputs.iter().zip(&self.runs) {
            interrupt::check()?;
            // A runtime may plan again when the sizes change, which its users do not pay for on every run.
            if self.inputs.len() > 1 {
                self.session.run(inputs)?;
            }
            let seconds = self.session.time(inputs, runs)?.1.as_secs_f64() / runs.get() as f64;
            logarithms += seconds.max(1e-9).ln();
        }
        Ok((logarithms / self.inputs.len() as f64).exp())
    }
}

pub(super) struct Outcome {
    /// The median of the challenger's time over the holder's.
    pub ratio: f64,
    /// The holder's median time.
    pub seconds: f64,
    pub challenger_wins: bool,
}

pub(super) fn race(challenger: &mut Contender, holder: &mut Contender) -> Result<Outcome> {
    let (start, mut ratios, mut times) = (Instant::now(), Vec::new(), Vec::new());
    loop {
        // Whoever goes second finds the caches in another state, so the order alternates.
        let (new, old) = if ratios.len() % 2 == 0 {
            (challenger.take_turn()?, holder.take_turn()?)
        } else {
            let old = holder.take_turn()?;
            (challenger.take_turn()?, old)
        };
        ratios.push(new / old);
        times.push(old);
        let (has_enough, elapsed) = (ratios.len() >= 5, start.elapsed());
        let is_over = ratios.len() == MOST_ROUNDS || (has_enough && elapsed >= MOST_TIME);
        let decision = decide(&ratios).filter(|_| has_enough || elapsed >= LEAST_TIME);
        if let Some(challenger_wins) = decision.or(is_over.then_some(false)) {
            return Ok(Outcome { ratio: median(&ratios), seconds: median(&times), challenger_wins });
        }
    }
}

/// Whether the challenger has won, or `None` while more rounds could change that.
fn decide(ratios: &[f64]) -> Option<bool> {
    let (rounds, middle) = (ratios.len(), median(ratios));
    if rounds < 3 {
        return ratios.iter().all(|&ratio| ratio > 1.25).then_some(false);
    }
    // The standard error of a median, from the median deviation, which an outlier does not move.
    let deviations: Vec<f64> = ratios.iter().map(|ratio| (ratio - middle).abs()).collect();
    let error = 1.86 * median(&deviations) / (rounds as f64).sqrt();
    let is_clear = ratios.iter().all(|&ratio| ratio < 0.9);
    if is_clear || (rounds >= 5 && middle < LEAST_GAIN && middle + SIGNIFICANCE * error < 1.0) {
        return Some(true);
    }
    (middle - error > LEAST_GAIN).then_some(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_gain_takes_more_rounds_than_a_large_one() {
        assert_eq!([decide(&[0.5; 2]), decide(&[0.5; 3])], [None, Some(true)]);
        assert_eq!([decide(&[0.97; 4]), decide(&[0.97; 5])], [None, Some(true)]);
    }

    #[test]
    fn noise_and_a_steady_trifle_do_not_win() {
        assert_eq!(decide(&[0.995; 5]), Some(false));
        let noise: Vec<f64> = [0.97, 0.7, 1.3].into_iter().cycle().take(MOST_ROUNDS).collect();
        assert!((1..=MOST_ROUNDS).all(|rounds| decide(&noise[..rounds]) != Some(true)));
    }
}
