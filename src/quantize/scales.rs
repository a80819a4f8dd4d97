//! The arithmetic of symmetric int8: a real number is an integer times a scale.

use crate::error::Result;
use crate::tensor::Tensor;

/// -128 goes unused, so that both signs reach equally far.
pub(super) const LARGEST: f32 = 127.0;

/// A bias may fill half of the int32 accumulator; the products need the rest.
const LARGEST_BIAS: f32 = (1 << 30) as f32;

/// Keeps the product of two scales a normal float.
const LEAST_SCALE: f32 = 1e-18;

/// The scale at which int8 just reaches `range`.
pub(super) fn scale_for(range: f32) -> f32 {
    (range / LARGEST).max(LEAST_SCALE)
}

/// The scales of a weight: one for each index along `axis`, or else one in all.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Scales {
    pub(super) axis: Option<usize>,
    pub(super) values: Vec<f32>,
}

impl Scales {
    pub(super) fn single(scale: f32) -> Scales {
        Scales { axis: None, values: vec![scale] }
    }

    /// The scales at which nothing in a weight saturates. The weight is not empty.
    pub(super) fn of_weight(weight: &Tensor, axis: Option<usize>) -> Result<Scales> {
        let mut ranges = vec![0.0_f32; axis.map_or(1, |axis| weight.shape()[axis])];
        for (run, channel) in weight.values::<f32>()?.chunks(run_length(weight, axis)).zip((0..ranges.len()).cycle()) {
            ranges[channel] = run.iter().fold(ranges[channel], |range, value| range.max(value.abs()));
        }
        Ok(Scales { axis, values: ranges.into_iter().map(scale_for).collect() })
    }

    /// Coarsens the channels whose weights are so small that their bias would overflow, and returns the bias's scales.
    pub(super) fn fit_bias(&mut self, bias: &[f32], input_scale: f32) -> Scales {
        for (scale, bias) in self.values.iter_mut().zip(bias) {
            *scale = scale.max(bias.abs() / LARGEST_BIAS / input_scale);
        }
        Scales { axis: Some(0), values: self.values.iter().map(|scale| scale * input_scale).collect() }
    }

    pub(super) fn shape(&self) -> Vec<usize> {
        self.axis.map(|_| self.values.len()).into_iter().collect()
    }

    /// Each element in steps of its scale.
    pub(super) fn divide(&self, real: &Tensor) -> Result<Vec<f32>> {
        let mut steps = real.values::<f32>()?.into_owned();
        for (run, scale) in steps.chunks_mut(run_length(real, self.axis)).zip(self.values.iter().cycle()) {
            run.iter_mut().for_each(|value| *value /= scale);
        }
        Ok(steps)
    }
}

/// How many neighbouring elements share a channel.
fn run_length(tensor: &Tensor, axis: Option<usize>) -> usize {
    tensor.shape()[axis.map_or(0, |axis| axis + 1)..].iter().product()
}
