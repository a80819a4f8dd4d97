//! AVX-512 VNNI, which multiplies and adds 64 bytes in one instruction.

use std::arch::x86_64::*;

use super::Integers;
use crate::simd::avx512::Avx512;
use crate::simd::register_methods;

#[derive(Clone, Copy)]
pub(in crate::simd) struct Vnni(__m512i);

/// Asked only of a CPU that has AVX-512.
pub(in crate::simd) fn is_available() -> bool {
    is_x86_feature_detected!("avx512vnni")
}

impl Integers for Vnni {
    type Floats = Avx512;
    type Quads = __m512i;

    const TILE_ROWS: usize = 6;
    const TILE_VECTORS: usize = 4;

    #[inline(never)]
    fn outlined<R>(body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512dq,avx512vl,avx512bw,avx512vnni")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: the type is only used on a CPU that has these features.
        unsafe { enabled(body) }
    }

    #[inline(always)]
    unsafe fn read_bytes(source: *const u8) -> Self {
        // SAFETY: the caller vouches for the memory.
        Self(unsafe { _mm512_cvtepu8_epi32(_mm_loadu_si128(source.cast())) })
    }

    #[inline(always)]
    unsafe fn write_bytes(self, target: *mut u8, count: usize) {
        // SAFETY: the caller vouches for `count` bytes, and masked lanes are not accessed.
        // A masked narrowing store is slow, so whole vectors avoid it.
        unsafe {
            let bytes = _mm512_cvtepi32_epi8(self.0);
            if count == Self::LANES {
                _mm_storeu_si128(target.cast(), bytes)
            } else {
                _mm_mask_storeu_epi8(target.cast(), ((1u32 << count) - 1) as __mmask16, bytes)
            }
        }
    }

    register_methods! {
        fn splat(value: i32) -> Self {
            Self(_mm512_set1_epi32(value))
        }

        fn from_bits(bits: Avx512) -> Self {
            Self(_mm512_castps_si512(bits.0))
        }

        fn to_bits(self) -> Avx512 {
            Avx512(_mm512_castsi512_ps(self.0))
        }

        fn to_floats(self) -> Avx512 {
            Avx512(_mm512_cvtepi32_ps(self.0))
        }

        fn rounded(values: Avx512) -> Self {
            Self(_mm512_cvtps_epi32(values.0))
        }

        fn plus(self, other: Self) -> Self {
            Self(_mm512_add_epi32(self.0, other.0))
        }

        fn minus(self, other: Self) -> Self {
            Self(_mm512_sub_epi32(self.0, other.0))
        }

        fn times(self, other: Self) -> Self {
            Self(_mm512_mullo_epi32(self.0, other.0))
        }

        fn field(self, shift: i32, mask: i32) -> Self {
            Self(_mm512_and_si512(_mm512_srlv_epi32(self.0, _mm512_set1_epi32(shift)), _mm512_set1_epi32(mask)))
        }

        fn dot(self, unsigned: __m512i, signed: __m512i) -> Self {
            Self(_mm512_dpbusd_epi32(self.0, unsigned, signed))
        }
    }

    #[inline(always)]
    fn unsigned(self) -> __m512i {
        self.0
    }

    #[inline(always)]
    fn signed(self) -> __m512i {
        self.0
    }
}

/// Replaces the bytes of whole vectors by their entries in a table, if the CPU can, and returns how many it did.
pub(in crate::simd) fn look_up(table: &[u8; 256], indices: &[u8], entries: &mut [u8]) -> usize {
    #[target_feature(enable = "avx512f,avx512bw,avx512vbmi")]
    fn enabled(table: &[u8; 256], indices: &[u8], entries: &mut [u8]) -> usize {
        // SAFETY: a vector is 64 plain bytes.
        let [first, second, third, fourth] = unsafe { std::mem::transmute::<[u8; 256], [__m512i; 4]>(*table) };
        let pairs = indices.as_chunks::<64>().0.iter().zip(entries.as_chunks_mut::<64>().0);
        let done = 64 * pairs.len();
        for (indices, entries) in pairs {
            // SAFETY: the array is as long as a vector.
            let indices = unsafe { _mm512_loadu_si512(indices.as_ptr().cast()) };
            let low = _mm512_permutex2var_epi8(first, indices, second);
            let high = _mm512_permutex2var_epi8(third, indices, fourth);
            let found = _mm512_mask_blend_epi8(_mm512_movepi8_mask(indices), low, high);
            // SAFETY: the array is as long as a vector.
            unsafe { _mm512_storeu_si512(entries.as_mut_ptr().cast(), found) };
        }
        done
    }
    if !(is_x86_feature_detected!("avx512vbmi") && is_x86_feature_detected!("avx512bw")) {
        return 0;
    }
    // SAFETY: the features were just detected.
    unsafe { enabled(table, indices, entries) }
}
