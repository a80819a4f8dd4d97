//! AVX2. Its multiplication of bytes adds pairs of products in 16 bits, where 2 × 255 × 127 saturates, so the even
//! and the odd bytes are widened and multiplied apart.

use std::arch::x86_64::*;

use super::Integers;
use crate::simd::avx2::Avx2;
use crate::simd::{Vector, register_methods};

#[derive(Clone, Copy)]
pub(in crate::simd) struct Avx2Integers(__m256i);

impl Integers for Avx2Integers {
    type Floats = Avx2;
    type Quads = [__m256i; 2];

    const TILE_ROWS: usize = 4;
    const TILE_VECTORS: usize = 2;

    #[inline(always)]
    fn outlined<R>(body: impl FnOnce() -> R) -> R {
        Avx2::outlined(body)
    }

    #[inline(always)]
    unsafe fn read_bytes(source: *const u8) -> Self {
        // SAFETY: the caller vouches for the memory.
        Self(unsafe { _mm256_cvtepu8_epi32(_mm_loadl_epi64(source.cast())) })
    }

    register_methods! {
        fn splat(value: i32) -> Self {
            Self(_mm256_set1_epi32(value))
        }

        fn from_bits(bits: Avx2) -> Self {
            Self(_mm256_castps_si256(bits.0))
        }

        fn to_bits(self) -> Avx2 {
            Avx2(_mm256_castsi256_ps(self.0))
        }

        fn to_floats(self) -> Avx2 {
            Avx2(_mm256_cvtepi32_ps(self.0))
        }

        fn rounded(values: Avx2) -> Self {
            Self(_mm256_cvtps_epi32(values.0))
        }

        fn plus(self, other: Self) -> Self {
            Self(_mm256_add_epi32(self.0, other.0))
        }

        fn minus(self, other: Self) -> Self {
            Self(_mm256_sub_epi32(self.0, other.0))
        }

        fn times(self, other: Self) -> Self {
            Self(_mm256_mullo_epi32(self.0, other.0))
        }

        fn field(self, shift: i32, mask: i32) -> Self {
            Self(_mm256_and_si256(_mm256_srlv_epi32(self.0, _mm256_set1_epi32(shift)), _mm256_set1_epi32(mask)))
        }

        fn unsigned(self) -> Self::Quads {
            [_mm256_and_si256(self.0, _mm256_set1_epi16(0xff)), _mm256_srli_epi16::<8>(self.0)]
        }

        fn signed(self) -> Self::Quads {
            [_mm256_srai_epi16::<8>(_mm256_slli_epi16::<8>(self.0)), _mm256_srai_epi16::<8>(self.0)]
        }

        fn dot(self, unsigned: Self::Quads, signed: Self::Quads) -> Self {
            let (even, odd) = (_mm256_madd_epi16(unsigned[0], signed[0]), _mm256_madd_epi16(unsigned[1], signed[1]));
            Self(_mm256_add_epi32(self.0, _mm256_add_epi32(even, odd)))
        }

        fn dot_nibbles(self, nibbles: Self, signed: Self) -> Self {
            let pairs = _mm256_maddubs_epi16(nibbles.0, signed.0);
            Self(_mm256_add_epi32(self.0, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1))))
        }
    }
}
