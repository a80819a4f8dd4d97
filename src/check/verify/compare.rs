//! Measuring how far one output is from another.

use serde::Serialize;

use crate::tensor::{DType, Tensor};

/// Errors are never measured against less than this, so rounding noise around zero is not taken for a signal.
pub(crate) const LEAST_SCALE: f64 = 1e-6;

/// Masks fill with -1e4, -1e9 or the least float. Magnitudes from here on may be such fillers.
const FILLER: f64 = 5e3;

/// How far an output is from the reference.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// Zero for equal outputs. For numbers, a relative error; for integers, booleans and strings, the share of
    /// elements that differ. It is infinite where no tolerance can help, as for another shape or a stray NaN.
    pub size: f64,
    /// The worst element, or the reason for an infinite size. Empty for equal outputs.
    pub detail: String,
}

impl Difference {
    pub(crate) fn total(detail: String) -> Difference {
        Difference { size: f64::INFINITY, detail }
    }

    fn of_form(want: &Tensor, got: &Tensor) -> Option<Difference> {
        (want.dtype() != got.dtype() || want.shape() != got.shape())
            .then(|| Difference::total(format!("{} became {}", want.type_name(), got.type_name())))
    }

    /// Compares two outputs. With `quantized`, 8-bit integers are numbers on a scale, not labels.
    pub(crate) fn between(want: &Tensor, got: &Tensor, quantized: bool) -> Difference {
        if want == got {
            return Difference::default();
        }
        if let Some(difference) = Difference::of_form(want, got) {
            return difference;
        }
        match (want.to_f64s(), got.to_f64s()) {
            (Ok(wanted), Ok(found)) if want.dtype().is_float() => Difference::of_numbers(&wanted, &found, want.shape()),
            (Ok(wanted), Ok(found)) if quantized && is_byte(want.dtype()) => of_steps(&wanted, &found, want.shape()),
            _ => of_labels(want, got),
        }
    }

    /// The larger of two relative errors: the worst error over the largest value, which sees a single wrong
    /// element, and the ratio of their root mean squares, which sees a small error in all of them.
    pub(crate) fn of_numbers(want: &[f64], got: &[f64], shape: &[usize]) -> Difference {
        let scale = scale_of(want).max(LEAST_SCALE);
        let (mut worst, mut worst_at) = (0.0, 0);
        let (mut error_energy, mut energy, mut count) = (0.0, 0.0, 0.0);
        for (position, (&wanted, &found)) in want.iter().zip(got).enumerate() {
            if !(wanted.is_finite() && found.is_finite()) {
                if wanted == found || (wanted.is_nan() && found.is_nan()) {
                    continue;
                }
                return Difference::total(change(wanted, found, position, shape));
            }
            let error = (wanted - found).abs() / scale.max(wanted.abs());
            if error > worst {
                (worst, worst_at) = (error, position);
            }
            if wanted.abs() <= scale {
                (error_energy, energy, count) =
                    (error_energy + error * error, energy + (wanted / scale).powi(2), count + 1.0);
            }
        }
        if worst == 0.0 {
            return Difference::default();
        }
        let overall = (error_energy / energy.max(count * (LEAST_SCALE / scale).powi(2))).sqrt();
        Difference { size: worst.max(overall), detail: change(want[worst_at], got[worst_at], worst_at, shape) }
    }
}

pub(crate) fn is_byte(dtype: DType) -> bool {
    matches!(dtype, DType::I8 | DType::U8)
}

/// Quantized values are measured against half their range, wherever the zero point puts them.
fn of_steps(want: &[f64], got: &[f64], shape: &[usize]) -> Difference {
    let steps = |position: usize| (want[position] - got[position]).abs();
    let worst_at = (0..want.len()).max_by(|&a, &b| steps(a).total_cmp(&steps(b))).unwrap_or(0);
    Difference { size: steps(worst_at) / 128.0, detail: change(want[worst_at], got[worst_at], worst_at, shape) }
}

/// The largest finite magnitude, leaving out a mask's fillers, which would hide every error in the rest.
pub(crate) fn scale_of(values: &[f64]) -> f64 {
    let magnitudes = || values.iter().map(|value| value.abs()).filter(|magnitude| magnitude.is_finite());
    let ordinary = magnitudes().filter(|&magnitude| magnitude < FILLER).fold(0.0, f64::max);
    let least_huge = magnitudes().filter(|&magnitude| magnitude >= FILLER).fold(f64::INFINITY, f64::min);
    if ordinary > 0.0 && least_huge > 100.0 * ordinary { ordinary } else { magnitudes().fold(0.0, f64::max) }
}

fn of_labels(want: &Tensor, got: &Tensor) -> Difference {
    let differing: Vec<usize> = match (want.strings().zip(got.strings()), want.dtype().size()) {
        (Some((wanted, found)), _) => unequal_positions(wanted.iter(), found.iter()),
        (None, Some(size)) => unequal_positions(want.bytes().chunks(size), got.bytes().chunks(size)),
        (None, None) => return Difference::total("the packed elements differ".into()),
    };
    let first = differing.first().copied().unwrap_or(0);
    let at = coordinates(first, want.shape());
    let example = match (want.to_i64s(), got.to_i64s()) {
        (Ok(wanted), Ok(found)) => format!("{} became {} at {at:?}", wanted[first], found[first]),
        _ => format!("the first at {at:?}"),
    };
    let detail = format!("{} of {} elements differ: {example}", differing.len(), want.len());
    Difference { size: differing.len() as f64 / want.len() as f64, detail }
}

fn unequal_positions<T: PartialEq>(want: impl Iterator<Item = T>, got: impl Iterator<Item = T>) -> Vec<usize> {
    want.zip(got).enumerate().filter(|(_, (wanted, found))| wanted != found).map(|(position, _)| position).collect()
}

fn change(wanted: f64, found: f64, position: usize, shape: &[usize]) -> String {
    // Most outputs are float32, whose shortest spelling is far shorter than that of the same value widened.
    let spell = |value: f64| {
        if f64::from(value as f32) == value { format!("{:?}", value as f32) } else { format!("{value:?}") }
    };
    format!("{} became {} at {:?}", spell(wanted), spell(found), coordinates(position, shape))
}

fn coordinates(mut position: usize, shape: &[usize]) -> Vec<usize> {
    let mut coordinates = vec![0; shape.len()];
    for (coordinate, &size) in coordinates.iter_mut().zip(shape).rev() {
        (*coordinate, position) = (position % size, position / size);
    }
    coordinates
}

#[cfg(test)]
mod tests {
    use super::*;

    fn size(want: &[f32], got: &[f32]) -> f64 {
        Difference::between(&Tensor::vector(want), &Tensor::vector(got), false).size
    }

    #[test]
    fn nan_equals_only_nan() {
        assert_eq!(size(&[f32::NAN, 1.0], &[-f32::NAN, 1.0]), 0.0);
        assert_eq!(size(&[f32::NAN, 1.0], &[0.0, 1.0]), f64::INFINITY);
        assert_eq!(size(&[0.0, 1.0], &[f32::NAN, 1.0]), f64::INFINITY);
        assert_eq!(size(&[f32::INFINITY], &[f32::NEG_INFINITY]), f64::INFINITY);
        assert_eq!(size(&[0.0], &[-0.0]), 0.0);
    }

    #[test]
    fn errors_are_relative_to_the_output() {
        assert_eq!(size(&[4.0, 0.0], &[4.0, 1.0]), 0.25);
        assert_eq!(size(&[4e6, 0.0], &[4e6, 1e6]), 0.25);
    }

    #[test]
    fn a_mask_does_not_hide_errors() {
        assert_eq!(size(&[f32::MIN, f32::MIN, 2.0], &[f32::MIN, f32::MIN, 3.0]), 0.5);
        assert_eq!(size(&[-1e4, 2.0], &[-1e4, 3.0]), 0.5);
    }

    #[test]
    fn integers_are_compared_to_the_last_bit() {
        let (want, got) = (Tensor::vector([0, 1i64 << 60]), Tensor::vector([0, (1i64 << 60) + 1]));
        assert_eq!(Difference::between(&want, &got, false).size, 0.5);
    }

    #[test]
    fn another_shape_is_a_total_difference() {
        let want = Tensor::vector([1f32, 2.0]);
        let difference = Difference::between(&want, &want.reshape(&[1, 2]).unwrap(), false);
        assert_eq!(difference, Difference::total("float[2] became float[1, 2]".into()));
    }
}
