//! Rounding weights so that their errors cancel.
//!
//! Neighbouring pixels are alike, and rectified activations share a positive mean. So what shifts a layer's result
//! is less each weight's error than the sum of the errors that are added up together. Rounding to the nearest lets
//! that sum drift. Rounding a few of the closest calls the other way keeps it within half a step.

use super::scales::{LARGEST, Scales};
use crate::error::Result;
use crate::tensor::Tensor;

/// A weight as int8. No element is off by a whole step.
pub(super) fn round_weight(weight: &Tensor, scales: &Scales) -> Result<Tensor> {
    let steps = scales.divide(weight)?;
    let mut rounded: Vec<f32> = steps.iter().map(|step| step.round_ties_even()).collect();
    match (scales.axis, weight.shape()) {
        // Each window of a convolution, or where a window is one weight, each output channel.
        (Some(0), [_, inputs, window @ ..]) => {
            let length = Some(window.iter().product()).filter(|&length| length > 1).unwrap_or(*inputs);
            (0..steps.len()).step_by(length).for_each(|first| balance(&steps, &mut rounded, first..first + length));
        }
        (Some(1), &[_, columns]) => {
            (0..columns).for_each(|column| balance(&steps, &mut rounded, (column..steps.len()).step_by(columns)));
        }
        _ => {}
    }
    Tensor::new(weight.shape(), rounded.into_iter().map(|whole| whole as i8).collect())
}

/// Moves the fewest elements of a group by one step, until the group's errors sum to half a step at most.
fn balance(steps: &[f32], rounded: &mut [f32], group: impl Iterator<Item = usize> + Clone) {
    let drift: f32 = group.clone().map(|at| steps[at] - rounded[at]).sum();
    let (moves, direction) = (drift.abs().round_ties_even() as usize, drift.signum());
    if moves == 0 {
        return;
    }
    let movable = group.filter(|&at| (rounded[at] + direction).abs() <= LARGEST);
    let mut shortfalls: Vec<_> = movable.map(|at| ((steps[at] - rounded[at]) * direction, at)).collect();
    shortfalls.retain(|&(shortfall, _)| shortfall > 0.0);
    shortfalls.sort_by(|a, b| b.0.total_cmp(&a.0));
    shortfalls.iter().take(moves).for_each(|&(_, at)| rounded[at] += direction);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rounded(shape: &[usize], axis: Option<usize>) -> Vec<i8> {
        let weight = Tensor::new(shape, vec![0.3_f32, 0.4, -1.2, 2.35]).unwrap();
        let scales = Scales { axis, values: vec![1.0; axis.map_or(1, |axis| shape[axis])] };
        round_weight(&weight, &scales).unwrap().values::<i8>().unwrap().into_owned()
    }

    #[test]
    fn the_closest_call_of_each_sum_gives_way() {
        assert_eq!(rounded(&[2, 2], None), [0, 0, -1, 2]);
        assert_eq!(rounded(&[2, 2], Some(0)), [0, 1, -1, 2]);
        assert_eq!(rounded(&[1, 2, 2], Some(0)), [0, 1, -1, 2]);
        assert_eq!(rounded(&[2, 2], Some(1)), [0, 1, -1, 2]);
        assert_eq!(rounded(&[4, 1], Some(0)), [0, 0, -1, 2]);
    }
}
