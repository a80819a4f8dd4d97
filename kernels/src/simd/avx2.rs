//! AVX2 with FMA: 16 registers of 8 lanes.

use std::arch::x86_64::*;

use super::{Vector, operators, register_methods};

#[derive(Clone, Copy)]
pub(super) struct Avx2(pub(super) __m256);

pub(super) fn is_available() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")
}

#[inline(always)]
fn first_lanes(count: usize) -> __m256i {
    // SAFETY: only `Avx2` calls this, which is only used on a CPU that has the instructions.
    unsafe { _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)) }
}

operators!(Avx2: Add add _mm256_add_ps, Sub sub _mm256_sub_ps, Mul mul _mm256_mul_ps, Div div _mm256_div_ps);

impl Vector for Avx2 {
    type Mask = __m256;

    const LANES: usize = 8;
    const TILE_ROWS: usize = 6;
    const TILE_VECTORS: usize = 2;

    #[inline(never)]
    fn outlined<R>(body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: the type is only used on a CPU that has these features.
        unsafe { enabled(body) }
    }

    #[inline(always)]
    unsafe fn read(source: *const f32) -> Self {
        // SAFETY: the caller vouches for the memory.
        Self(unsafe { _mm256_loadu_ps(source) })
    }

    #[inline(always)]
    unsafe fn write(self, target: *mut f32) {
        // SAFETY: the caller vouches for the memory.
        unsafe { _mm256_storeu_ps(target, self.0) }
    }

    #[inline(always)]
    unsafe fn read_first(source: *const f32, count: usize) -> Self {
        // SAFETY: the caller vouches for `count` values, and masked lanes are not accessed.
        Self(unsafe { _mm256_maskload_ps(source, first_lanes(count)) })
    }

    #[inline(always)]
    unsafe fn write_first(self, target: *mut f32, count: usize) {
        // SAFETY: the caller vouches for `count` values, and masked lanes are not accessed.
        // A masked store is slow on AMD's cores, so whole vectors avoid it.
        unsafe {
            if count == Self::LANES {
                self.write(target)
            } else {
                _mm256_maskstore_ps(target, first_lanes(count), self.0)
            }
        }
    }

    register_methods! {
        fn splat(value: f32) -> Self {
            Self(_mm256_set1_ps(value))
        }

        fn mul_add(self, factor: Self, addend: Self) -> Self {
            Self(_mm256_fmadd_ps(self.0, factor.0, addend.0))
        }

        fn at_least(self, low: Self) -> Self {
            Self(_mm256_max_ps(low.0, self.0))
        }

        fn at_most(self, high: Self) -> Self {
            Self(_mm256_min_ps(high.0, self.0))
        }

        fn abs(self) -> Self {
            Self(_mm256_andnot_ps(_mm256_set1_ps(-0.0), self.0))
        }

        fn times_sign_of(self, sign: Self) -> Self {
            Self(_mm256_xor_ps(self.0, _mm256_and_ps(sign.0, _mm256_set1_ps(-0.0))))
        }

        fn times_two_to(self, exponent: Self) -> Self {
            let field = _mm256_slli_epi32::<23>(_mm256_cvtps_epi32(exponent.0));
            Self(_mm256_castsi256_ps(_mm256_add_epi32(_mm256_castps_si256(self.0), field)))
        }

        fn less_than(self, other: Self) -> Self::Mask {
            _mm256_cmp_ps::<_CMP_LT_OQ>(self.0, other.0)
        }

        fn select(mask: Self::Mask, if_true: Self, if_false: Self) -> Self {
            Self(_mm256_blendv_ps(if_false.0, if_true.0, mask))
        }

        fn interleave(self, other: Self) -> (Self, Self) {
            let (low, high) = (_mm256_unpacklo_ps(self.0, other.0), _mm256_unpackhi_ps(self.0, other.0));
            (Self(_mm256_permute2f128_ps::<0x20>(low, high)), Self(_mm256_permute2f128_ps::<0x31>(low, high)))
        }
    }
}
