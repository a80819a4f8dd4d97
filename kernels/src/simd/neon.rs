//! NEON on AArch64: 32 registers of 4 lanes.

use std::arch::aarch64::*;

use super::{Vector, operators, register_methods};

#[derive(Clone, Copy)]
pub(super) struct Neon(pub(super) float32x4_t);

operators!(Neon: Add add vaddq_f32, Sub sub vsubq_f32, Mul mul vmulq_f32, Div div vdivq_f32);

impl Vector for Neon {
    type Mask = uint32x4_t;

    const LANES: usize = 4;
    const TILE_ROWS: usize = 6;
    const TILE_VECTORS: usize = 4;

    #[inline(never)]
    fn outlined<R>(body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "neon")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: the type is only used on a CPU that has these features.
        unsafe { enabled(body) }
    }

    #[inline(always)]
    unsafe fn read(source: *const f32) -> Self {
        // SAFETY: the caller vouches for the memory.
        Self(unsafe { vld1q_f32(source) })
    }

    #[inline(always)]
    unsafe fn write(self, target: *mut f32) {
        // SAFETY: the caller vouches for the memory.
        unsafe { vst1q_f32(target, self.0) }
    }

    register_methods! {
        fn splat(value: f32) -> Self {
            Self(vdupq_n_f32(value))
        }

        fn mul_add(self, factor: Self, addend: Self) -> Self {
            Self(vfmaq_f32(addend.0, self.0, factor.0))
        }

        fn at_least(self, low: Self) -> Self {
            Self(vmaxq_f32(self.0, low.0))
        }

        fn at_most(self, high: Self) -> Self {
            Self(vminq_f32(self.0, high.0))
        }

        fn abs(self) -> Self {
            Self(vabsq_f32(self.0))
        }

        fn times_sign_of(self, sign: Self) -> Self {
            let bit = vandq_u32(vreinterpretq_u32_f32(sign.0), vdupq_n_u32(1 << 31));
            Self(vreinterpretq_f32_u32(veorq_u32(vreinterpretq_u32_f32(self.0), bit)))
        }

        fn times_two_to(self, exponent: Self) -> Self {
            let field = vshlq_n_s32::<23>(vcvtq_s32_f32(exponent.0));
            Self(vreinterpretq_f32_s32(vaddq_s32(vreinterpretq_s32_f32(self.0), field)))
        }

        fn less_than(self, other: Self) -> Self::Mask {
            vcltq_f32(self.0, other.0)
        }

        fn select(mask: Self::Mask, if_true: Self, if_false: Self) -> Self {
            Self(vbslq_f32(mask, if_true.0, if_false.0))
        }

        fn interleave(self, other: Self) -> (Self, Self) {
            (Self(vzip1q_f32(self.0, other.0)), Self(vzip2q_f32(self.0, other.0)))
        }
    }
}
