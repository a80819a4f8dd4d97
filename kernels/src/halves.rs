//! Conversions between `float16` and `float`.

use half::f16;
use half::slice::HalfFloatSliceExt;

/// Panics if the lengths differ.
pub fn widen_halves(halves: &[f16], floats: &mut [f32]) {
    let done = whole_vectors::widen(halves, floats);
    halves[done..].convert_to_f32_slice(&mut floats[done..]);
}

/// Rounds to even. Panics if the lengths differ.
pub fn narrow_to_halves(floats: &[f32], halves: &mut [f16]) {
    let done = whole_vectors::narrow(floats, halves);
    halves[done..].convert_from_f32_slice(&floats[done..]);
}

/// The `half` crate makes a call for every eight values, which takes five times as long as one loop with F16C.
/// Each function returns how many values it converted.
#[cfg(target_arch = "x86_64")]
mod whole_vectors {
    use std::arch::x86_64::*;

    use bytemuck::cast;
    use half::f16;

    pub fn widen(halves: &[f16], floats: &mut [f32]) -> usize {
        #[target_feature(enable = "f16c")]
        fn enabled(halves: &[f16], floats: &mut [f32]) -> usize {
            for (&halves, floats) in halves.as_chunks::<8>().0.iter().zip(floats.as_chunks_mut::<8>().0) {
                *floats = cast(_mm256_cvtph_ps(cast(halves)));
            }
            halves.len() / 8 * 8
        }
        // SAFETY: the feature was just detected.
        if is_x86_feature_detected!("f16c") { unsafe { enabled(halves, floats) } } else { 0 }
    }

    pub fn narrow(floats: &[f32], halves: &mut [f16]) -> usize {
        #[target_feature(enable = "f16c")]
        fn enabled(floats: &[f32], halves: &mut [f16]) -> usize {
            for (&floats, halves) in floats.as_chunks::<8>().0.iter().zip(halves.as_chunks_mut::<8>().0) {
                *halves = cast(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(cast(floats)));
            }
            floats.len() / 8 * 8
        }
        // SAFETY: the feature was just detected.
        if is_x86_feature_detected!("f16c") { unsafe { enabled(floats, halves) } } else { 0 }
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod whole_vectors {
    pub fn widen<A, B>(_: &[A], _: &mut [B]) -> usize {
        0
    }

    pub use widen as narrow;
}
