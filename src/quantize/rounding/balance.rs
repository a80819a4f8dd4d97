//! Rounding weights so that their errors cancel, where no samples tell how the inputs vary together.
//!
//! Neighbouring pixels are alike, and rectified activations share a positive mean. So what shifts a layer's result
//! is less each weight's error than the sum of the errors that are added up together. Rounding to the nearest lets
//! that sum drift. Rounding a few of the closest calls the other way keeps it within half a step.

use super::Lattice;

/// Moves the fewest values of one channel by one step, until the errors of each run sum to half a step at most.
pub(super) fn balance(lattice: Lattice, steps: &[f32], values: &mut [i8], run: usize) {
    for first in (0..steps.len()).step_by(run) {
        let drift: f32 = (first..first + run).map(|at| steps[at] - f32::from(values[at])).sum();
        let (mut moves, direction) = (drift.abs().round_ties_even() as usize, drift.signum());
        if moves == 0 {
            continue;
        }
        let shortfall = |at: usize| ((steps[at] - f32::from(values[at])) * direction, at);
        let mut calls: Vec<_> = (first..first + run).map(shortfall).filter(|&(shortfall, _)| shortfall > 0.0).collect();
        calls.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (_, at) in calls {
            let partner = lattice.bound.partner(at, steps.len()).map(|partner| values[partner]);
            let moved = lattice.nearest(f32::from(values[at]) + direction, partner);
            moves -= usize::from(moved != values[at]);
            values[at] = moved;
            if moves == 0 {
                break;
            }
        }
    }
}
