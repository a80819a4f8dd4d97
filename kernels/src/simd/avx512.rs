//! AVX-512: 32 registers of 16 lanes.

use std::arch::x86_64::*;

use super::{Vector, operators, register_methods};

#[derive(Clone, Copy)]
pub(super) struct Avx512(pub(super) __m512);

pub(super) fn is_available() -> bool {
    is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512dq")
        && is_x86_feature_detected!("avx512vl")
        && is_x86_feature_detected!("avx512bw")
}

#[inline(always)]
fn first_lanes(count: usize) -> __mmask16 {
    ((1u32 << count) - 1) as __mmask16
}

operators!(Avx512: Add add _mm512_add_ps, Sub sub _mm512_sub_ps, Mul mul _mm512_mul_ps, Div div _mm512_div_ps);

impl Vector for Avx512 {
    type Mask = __mmask16;

    const LANES: usize = 16;
    const TILE_ROWS: usize = 8;
    const TILE_VECTORS: usize = 3;

    #[inline(never)]
    fn outlined<R>(body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512dq,avx512vl,avx512bw")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: the type is only used on a CPU that has these features.
        unsafe { enabled(body) }
    }

    #[inline(always)]
    unsafe fn read(source: *const f32) -> Self {
        // SAFETY: the caller vouches for the memory.
        Self(unsafe { _mm512_loadu_ps(source) })
    }

    #[inline(always)]
    unsafe fn write(self, target: *mut f32) {
        // SAFETY: the caller vouches for the memory.
        unsafe { _mm512_storeu_ps(target, self.0) }
    }

    #[inline(always)]
    unsafe fn read_first(source: *const f32, count: usize) -> Self {
        // SAFETY: the caller vouches for `count` values, and masked lanes are not accessed.
        Self(unsafe { _mm512_maskz_loadu_ps(first_lanes(count), source) })
    }

    #[inline(always)]
    unsafe fn write_first(self, target: *mut f32, count: usize) {
        // SAFETY: the caller vouches for `count` values, and masked lanes are not accessed.
        unsafe { _mm512_mask_storeu_ps(target, first_lanes(count), self.0) }
    }

    register_methods! {
        fn splat(value: f32) -> Self {
            Self(_mm512_set1_ps(value))
        }

        fn mul_add(self, factor: Self, addend: Self) -> Self {
            Self(_mm512_fmadd_ps(self.0, factor.0, addend.0))
        }

        fn at_least(self, low: Self) -> Self {
            Self(_mm512_max_ps(low.0, self.0))
        }

        fn at_most(self, high: Self) -> Self {
            Self(_mm512_min_ps(high.0, self.0))
        }

        fn abs(self) -> Self {
            Self(_mm512_abs_ps(self.0))
        }

        fn times_sign_of(self, sign: Self) -> Self {
            Self(_mm512_xor_ps(self.0, _mm512_and_ps(sign.0, _mm512_set1_ps(-0.0))))
        }

        fn times_two_to(self, exponent: Self) -> Self {
            let field = _mm512_slli_epi32::<23>(_mm512_cvtps_epi32(exponent.0));
            Self(_mm512_castsi512_ps(_mm512_add_epi32(_mm512_castps_si512(self.0), field)))
        }

        fn less_than(self, other: Self) -> Self::Mask {
            _mm512_cmp_ps_mask::<_CMP_LT_OQ>(self.0, other.0)
        }

        fn select(mask: Self::Mask, if_true: Self, if_false: Self) -> Self {
            Self(_mm512_mask_blend_ps(mask, if_false.0, if_true.0))
        }

        fn interleave(self, other: Self) -> (Self, Self) {
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
            (Self(_mm512_permutex2var_ps(self.0, low, other.0)), Self(_mm512_permutex2var_ps(self.0, high, other.0)))
        }
    }
}
