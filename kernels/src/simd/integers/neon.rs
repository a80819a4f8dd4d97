//! NEON with the dot product extension. It multiplies signed bytes only, so unsigned ones are moved down by 128.

use std::arch::aarch64::*;
use std::arch::asm;

use super::Integers;
use crate::simd::neon::Neon;
use crate::simd::register_methods;

#[derive(Clone, Copy)]
pub(in crate::simd) struct NeonDot(int32x4_t);

pub(in crate::simd) fn is_available() -> bool {
    std::arch::is_aarch64_feature_detected!("dotprod")
}

/// `vdotq_s32`, which stable Rust lacks.
#[inline]
#[target_feature(enable = "dotprod")]
fn signed_dot(mut sums: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t {
    // SAFETY: the instruction touches registers only, and the function's feature provides it.
    unsafe {
        asm!("sdot {0:v}.4s, {1:v}.16b, {2:v}.16b", inout(vreg) sums, in(vreg) a, in(vreg) b, options(pure, nomem, nostack));
    }
    sums
}

impl Integers for NeonDot {
    type Floats = Neon;
    type Quads = int32x4_t;

    const TILE_ROWS: usize = 6;
    const TILE_VECTORS: usize = 4;
    const OFFSET: i32 = 128;

    #[inline(never)]
    fn outlined<R>(body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "neon,dotprod")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: the type is only used on a CPU that has these features.
        unsafe { enabled(body) }
    }

    #[inline(always)]
    unsafe fn read_bytes(source: *const u8) -> Self {
        // SAFETY: the caller vouches for four bytes.
        unsafe {
            let bytes = vcreate_u8(source.cast::<u32>().read_unaligned().into());
            Self(vreinterpretq_s32_u32(vmovl_u16(vget_low_u16(vmovl_u8(bytes)))))
        }
    }

    register_methods! {
        fn splat(value: i32) -> Self {
            Self(vdupq_n_s32(value))
        }

        fn from_bits(bits: Neon) -> Self {
            Self(vreinterpretq_s32_f32(bits.0))
        }

        fn to_bits(self) -> Neon {
            Neon(vreinterpretq_f32_s32(self.0))
        }

        fn to_floats(self) -> Neon {
            Neon(vcvtq_f32_s32(self.0))
        }

        fn rounded(values: Neon) -> Self {
            Self(vcvtnq_s32_f32(values.0))
        }

        fn plus(self, other: Self) -> Self {
            Self(vaddq_s32(self.0, other.0))
        }

        fn minus(self, other: Self) -> Self {
            Self(vsubq_s32(self.0, other.0))
        }

        fn times(self, other: Self) -> Self {
            Self(vmulq_s32(self.0, other.0))
        }

        fn field(self, shift: i32, mask: i32) -> Self {
            let shifted = vshlq_u32(vreinterpretq_u32_s32(self.0), vdupq_n_s32(-shift));
            Self(vandq_s32(vreinterpretq_s32_u32(shifted), vdupq_n_s32(mask)))
        }

        fn unsigned(self) -> int32x4_t {
            veorq_s32(self.0, vreinterpretq_s32_u8(vdupq_n_u8(0x80)))
        }

        fn dot(self, unsigned: int32x4_t, signed: int32x4_t) -> Self {
            Self(signed_dot(self.0, unsigned, signed))
        }
    }

    #[inline(always)]
    fn signed(self) -> int32x4_t {
        self.0
    }
}
