//! The sizes and values that one run gives the operands.

use std::hash::BuildHasher;

use indexmap::IndexMap;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rustc_hash::FxBuildHasher;

use crate::dim::Symbol;
use crate::error::Result;
use crate::ir::ValueId;
use crate::tensor::{DType, Tensor, element_count};

pub(super) type Sizes = IndexMap<Symbol, i64>;

/// What kind of elements the operands get.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Values {
    /// Floats of either sign, and integers that serve as indices and masks.
    Ordinary,
    /// Floats in the domain of a root or a logarithm.
    Positive,
    /// Whole numbers that are the same in every operand, which is where steps and ties lie.
    Whole,
    /// Zeros of both signs, large and small numbers, and the constants that the nodes hold.
    Special,
    /// Ordinary floats with some infinities and NaNs, and the ends of an integer's range.
    Extreme,
}

impl Values {
    pub const ALL: [Values; 5] = [Values::Ordinary, Values::Special, Values::Extreme, Values::Positive, Values::Whole];
}

#[derive(Clone)]
pub(super) struct Trial {
    pub sizes: Sizes,
    /// The shape of an operand whose rank is unknown.
    pub open_shape: Vec<usize>,
    pub values: Values,
    pub seed: u64,
}

/// What bounds the values of all trials.
pub(super) struct Palette {
    /// The scalar floats that the nodes hold, since a threshold is where a function changes.
    pub landmarks: Vec<f64>,
    /// Whether to use numbers so large or small that any rearranged arithmetic would overflow on them.
    pub has_limits: bool,
    /// Whether floats must be finite.
    pub is_finite: bool,
    /// Whether integers must be 0 or 1.
    pub is_binary: bool,
}

impl Trial {
    /// The elements of an operand. They depend on the value, and not on which other operands there are.
    pub fn tensor(&self, palette: &Palette, value: ValueId, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let stream = (self.values != Values::Whole).then_some(value);
        let mut random = Pcg64Mcg::seed_from_u64(FxBuildHasher.hash_one((self.seed, stream)));
        let (count, special) = (element_count(shape)?, palette.special(dtype));
        // Zeros and infinities must meet each other in some trials. In others most rows must do without, since one
        // infinity spoils a whole sum.
        let is_crowded = !self.seed.is_multiple_of(2);
        let rarity = if is_crowded { 3 } else { count.clamp(2, 4096) as u32 };
        let pick =
            |numbers: &[f64], random: &mut Pcg64Mcg| numbers[random.random_range(0..numbers.len() as u32) as usize];
        let element = |_| match (dtype.integer_range(), self.values) {
            _ if dtype == DType::Bool || (palette.is_binary && dtype.is_integer()) => pick(&[0.0, 1.0], &mut random),
            (Some((least, most)), Values::Ordinary) if dtype.size() == Some(1) => {
                random.random_range(least as i32..=most as i32).into()
            }
            (Some(_), Values::Ordinary) => pick(&[0.0, 1.0], &mut random),
            (Some(_), Values::Positive) => random.random_range(1..4).into(),
            (Some(_), Values::Whole) => random.random_range(-7..8).into(),
            (Some(_), Values::Special) => pick(&[0.0, 1.0, -1.0, 2.0], &mut random),
            (Some((least, most)), Values::Extreme) => {
                pick(&[least as f64, most as f64, (most / 3) as f64, 0.0], &mut random)
            }
            (None, Values::Positive) => random.random_range(0.1..2.0),
            (None, Values::Whole) => random.random_range(1..200).into(),
            (None, Values::Special) if is_crowded => pick(&[0.0, -0.0, 0.0, -0.0, 1.0], &mut random),
            (None, Values::Special) => pick(&special, &mut random),
            (None, Values::Extreme) if !palette.is_finite && random.random_ratio(1, rarity) => {
                pick(&[f64::INFINITY, f64::NEG_INFINITY, f64::NAN], &mut random)
            }
            (None, _) => random.random_range(-2.0..2.0),
        };
        Tensor::from_f64s(dtype, shape, &(0..count).map(element).collect::<Vec<f64>>())
    }
}

impl Palette {
    fn special(&self, dtype: DType) -> Vec<f64> {
        let (small, large) = if dtype == DType::F16 { (1e-2, 12.0) } else { (1e-4, 88.0) };
        let mut magnitudes = vec![0.0, 0.0, 0.5, 1.0, 7.0, small, large];
        magnitudes
            .extend(self.landmarks.iter().filter(|number| self.has_limits || (small..large).contains(&number.abs())));
        if self.has_limits {
            magnitudes.extend([65_504.0, 1e-40, f32::MAX.into()]);
        }
        magnitudes.into_iter().flat_map(|magnitude| [magnitude, -magnitude]).collect()
    }
}
