//! Comparing one output with the reference's, element by element.

use graphwright::tensor::{DType, Tensor};

/// A result may be this many times as far from the reference as the furthest noisy run is.
const NOISE_FACTOR: f64 = 4.0;

/// How close two results must be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Tolerance {
    /// Equal in every bit, NaN payloads aside.
    Bits,
    /// Equal up to the rounding of this float type. Integers, booleans and strings are equal.
    Rounding(DType),
    /// As close as a whole graph can be once it is converted to float16.
    Half,
}

/// What became of an element that differs, from the mildest to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Change {
    /// The reference has NaN or an infinity there.
    FromNoNumber,
    BetweenNumbers,
    /// A number became NaN or an infinity.
    ToNoNumber,
}

/// How two outputs differ.
pub(super) struct Difference {
    pub detail: String,
    pub worst: Change,
}

/// The relative error that a type's rounding explains, and the least magnitude that it is measured against.
fn tolerance(dtype: DType) -> (f64, f64) {
    match dtype {
        DType::F64 => (1e-9, 1e-6),
        DType::F16 => (5e-3, 1e-4),
        DType::BF16 => (4e-2, 1e-6),
        _ => (1e-4, 1e-6),
    }
}

/// As [`tolerance`], for [`Tolerance::Half`]. It is for ids, positions and angles, which go far wrong or not at all.
const HALF_TOLERANCE: (f64, f64) = (0.03, 1.0);

/// A difference that is too large. `noisy` holds the reference's results under other rounding,
/// and an element may differ by about as much as it does among them.
pub(super) fn difference(want: &Tensor, got: &Tensor, allowed: Tolerance, noisy: &[&Tensor]) -> Option<Difference> {
    let plain = |detail| Some(Difference { detail, worst: Change::BetweenNumbers });
    if want == got || noisy.iter().any(|other| other.shape() != want.shape()) {
        return None;
    }
    if (want.dtype(), want.shape()) != (got.dtype(), got.shape()) {
        return plain(format!("{}{:?} became {}{:?}", want.dtype(), want.shape(), got.dtype(), got.shape()));
    }
    let (Ok(wanted), Ok(found)) = (want.to_f64s(), got.to_f64s()) else {
        return plain(format!("{want:?} became {got:?}"));
    };
    if !want.dtype().is_float() && wanted == found {
        return plain(format!("{want:?} became {got:?}, which differs in bits that a double does not hold"));
    }
    let noisy: Vec<Vec<f64>> = noisy.iter().filter_map(|tensor| tensor.to_f64s().ok()).collect();
    let (relative, least) = match allowed {
        Tolerance::Rounding(dtype) if want.dtype().is_float() => tolerance(dtype),
        Tolerance::Half if want.dtype().is_float() => HALF_TOLERANCE,
        _ => (0.0, 0.0),
    };
    let scale = typical_magnitude(&wanted).max(least);
    let agrees = |at: usize| {
        let (wanted, found) = (wanted[at], found[at]);
        if allowed == Tolerance::Bits {
            return wanted.to_bits() == found.to_bits() || (wanted.is_nan() && found.is_nan());
        }
        let noise = noisy.iter().map(|other| distance(wanted, other[at])).fold(0.0, f64::max);
        let magnitude = if wanted.is_finite() { wanted.abs().max(scale) } else { scale };
        distance(wanted, found) <= relative * magnitude + NOISE_FACTOR * noise
    };
    let change = |at: usize| match (wanted[at].is_finite(), found[at].is_finite()) {
        (false, _) => Change::FromNoNumber,
        (true, true) => Change::BetweenNumbers,
        (true, false) => Change::ToNoNumber,
    };
    let at = (0..wanted.len()).filter(|&at| !agrees(at)).max_by_key(|&at| change(at))?;
    let detail =
        format!("{:?} became {:?} at element {at} of {}{:?}", wanted[at], found[at], want.dtype(), want.shape());
    Some(Difference { detail, worst: change(at) })
}

/// NaN and each infinity are infinitely far from everything but themselves.
fn distance(a: f64, b: f64) -> f64 {
    if a == b || (a.is_nan() && b.is_nan()) {
        0.0
    } else if a.is_finite() && b.is_finite() {
        (a - b).abs()
    } else {
        f64::INFINITY
    }
}

/// The median, which a few huge elements cannot raise so far that they hide errors in the rest.
fn typical_magnitude(elements: &[f64]) -> f64 {
    let mut magnitudes: Vec<f64> = elements.iter().filter(|x| x.is_normal()).map(|x| x.abs()).collect();
    let Some(last) = magnitudes.len().checked_sub(1) else { return 0.0 };
    *magnitudes.select_nth_unstable_by(last / 2, f64::total_cmp).1
}

#[cfg(test)]
mod tests {
    use super::*;

    const SINGLE: Tolerance = Tolerance::Rounding(DType::F32);

    fn agree(want: &[f32], got: &[f32], allowed: Tolerance, noisy: &[f32]) -> bool {
        let noisy = Tensor::vector(noisy);
        let runs = if noisy.is_empty() { vec![] } else { vec![&noisy] };
        difference(&Tensor::vector(want), &Tensor::vector(got), allowed, &runs).is_none()
    }

    #[test]
    fn bits_tell_the_zeros_apart_but_not_the_nans() {
        assert!(!agree(&[0.0], &[-0.0], Tolerance::Bits, &[]));
        assert!(agree(&[0.0], &[-0.0], SINGLE, &[]));
        assert!(agree(&[f32::NAN], &[-f32::NAN], Tolerance::Bits, &[]));
        assert!(!agree(&[f32::INFINITY], &[f32::NAN], SINGLE, &[]));
    }

    #[test]
    fn the_worst_change_is_reported() {
        let worst = |want: [f32; 2], got: [f32; 2]| {
            difference(&Tensor::vector(want), &Tensor::vector(got), SINGLE, &[]).map(|found| found.worst)
        };
        assert_eq!(worst([f32::NAN, 1.0], [0.0, 1.0]), Some(Change::FromNoNumber));
        assert_eq!(worst([f32::NAN, 1.0], [0.0, 2.0]), Some(Change::BetweenNumbers));
        assert_eq!(worst([f32::NAN, 1.0], [0.0, f32::INFINITY]), Some(Change::ToNoNumber));
    }

    #[test]
    fn a_huge_element_hides_no_error() {
        assert!(!agree(&[1e9, 1.0, 2.0], &[1e9, 1.01, 2.0], SINGLE, &[]));
    }

    #[test]
    fn noise_excuses_only_the_elements_that_it_moves() {
        assert!(agree(&[1.0, 2.0], &[1.1, 2.0], SINGLE, &[0.95, 2.0]));
        assert!(!agree(&[1.0, 2.0], &[1.0, 2.1], SINGLE, &[0.95, 2.0]));
    }
}
