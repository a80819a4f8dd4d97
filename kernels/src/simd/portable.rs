//! Vectors as plain arrays, for any CPU. The compiler maps them to whatever its baseline has.

use std::array::from_fn;
use std::ops::{Add, Div, Mul, Sub};

use super::Vector;

#[derive(Clone, Copy)]
pub(super) struct Portable<const N: usize>(pub(super) [f32; N]);

impl<const N: usize> Portable<N> {
    #[inline]
    fn zip_with(self, other: Self, operation: impl Fn(f32, f32) -> f32) -> Self {
        Self(from_fn(|lane| operation(self.0[lane], other.0[lane])))
    }
}

macro_rules! lanewise_operators {
    ($($operator:ident $method:ident),+) => {$(
        impl<const N: usize> $operator for Portable<N> {
            type Output = Self;

            #[inline]
            fn $method(self, other: Self) -> Self {
                self.zip_with(other, f32::$method)
            }
        }
    )+};
}

lanewise_operators!(Add add, Sub sub, Mul mul, Div div);

impl<const N: usize> Vector for Portable<N> {
    type Mask = [bool; N];

    const LANES: usize = N;
    const TILE_ROWS: usize = if N == 16 { 8 } else { 4 };
    const TILE_VECTORS: usize = if N == 16 { 3 } else { 2 };

    #[inline(never)]
    fn outlined<R>(body: impl FnOnce() -> R) -> R {
        body()
    }

    #[inline]
    fn splat(value: f32) -> Self {
        Self([value; N])
    }

    #[inline]
    unsafe fn read(source: *const f32) -> Self {
        // SAFETY: the caller vouches for the memory, and an array is aligned like its elements.
        Self(unsafe { *source.cast() })
    }

    #[inline]
    unsafe fn write(self, target: *mut f32) {
        // SAFETY: the caller vouches for the memory, and an array is aligned like its elements.
        unsafe { *target.cast() = self.0 }
    }

    /// Rounds twice, since `f32::mul_add` is a slow library call on a CPU without FMA.
    #[inline]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self(from_fn(|lane| self.0[lane] * factor.0[lane] + addend.0[lane]))
    }

    #[inline]
    fn at_least(self, low: Self) -> Self {
        self.zip_with(low, |value, low| if value < low { low } else { value })
    }

    #[inline]
    fn at_most(self, high: Self) -> Self {
        self.zip_with(high, |value, high| if value > high { high } else { value })
    }

    #[inline]
    fn abs(self) -> Self {
        Self(self.0.map(f32::abs))
    }

    #[inline]
    fn times_sign_of(self, sign: Self) -> Self {
        self.zip_with(sign, |value, sign| f32::from_bits(value.to_bits() ^ (sign.to_bits() & (1 << 31))))
    }

    #[inline]
    fn times_two_to(self, exponent: Self) -> Self {
        self.zip_with(exponent, |value, power| {
            f32::from_bits(value.to_bits().wrapping_add_signed((power as i32) << 23))
        })
    }

    #[inline]
    fn less_than(self, other: Self) -> Self::Mask {
        from_fn(|lane| self.0[lane] < other.0[lane])
    }

    #[inline]
    fn select(mask: Self::Mask, if_true: Self, if_false: Self) -> Self {
        Self(from_fn(|lane| if mask[lane] { if_true.0[lane] } else { if_false.0[lane] }))
    }

    #[inline]
    fn interleave(self, other: Self) -> (Self, Self) {
        let pick = |index: usize| [self.0, other.0][index % 2][index / 2];
        (Self(from_fn(pick)), Self(from_fn(|lane| pick(N + lane))))
    }
}
