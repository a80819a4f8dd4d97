//! Vectors of integers as plain arrays, for any CPU. The tests also use them with NEON's offset.

use std::array::from_fn;

use super::Integers;
use crate::math::round_small;
use crate::simd::portable::Portable;

#[derive(Clone, Copy)]
pub(in crate::simd) struct PortableIntegers<const N: usize, const OFFSET: i32>([i32; N]);

impl<const N: usize, const OFFSET: i32> PortableIntegers<N, OFFSET> {
    #[inline]
    fn zip_with(self, other: Self, operation: impl Fn(i32, i32) -> i32) -> Self {
        Self(from_fn(|lane| operation(self.0[lane], other.0[lane])))
    }
}

impl<const N: usize, const OFFSET: i32> Integers for PortableIntegers<N, OFFSET> {
    type Floats = Portable<N>;
    type Quads = [[i16; 4]; N];

    const TILE_ROWS: usize = if N == 16 { 6 } else { 4 };
    const TILE_VECTORS: usize = if N == 16 { 4 } else { 2 };
    const OFFSET: i32 = OFFSET;

    #[inline(never)]
    fn outlined<R>(body: impl FnOnce() -> R) -> R {
        body()
    }

    #[inline]
    fn splat(value: i32) -> Self {
        Self([value; N])
    }

    #[inline]
    fn from_bits(bits: Portable<N>) -> Self {
        Self(bits.0.map(|lane| lane.to_bits().cast_signed()))
    }

    #[inline]
    fn to_bits(self) -> Portable<N> {
        Portable(self.0.map(|lane| f32::from_bits(lane.cast_unsigned())))
    }

    #[inline]
    fn to_floats(self) -> Portable<N> {
        Portable(self.0.map(|lane| lane as f32))
    }

    #[inline]
    fn rounded(values: Portable<N>) -> Self {
        Self(values.0.map(round_small))
    }

    #[inline]
    fn plus(self, other: Self) -> Self {
        self.zip_with(other, i32::wrapping_add)
    }

    #[inline]
    fn minus(self, other: Self) -> Self {
        self.zip_with(other, i32::wrapping_sub)
    }

    #[inline]
    fn times(self, other: Self) -> Self {
        self.zip_with(other, i32::wrapping_mul)
    }

    #[inline]
    fn field(self, shift: i32, mask: i32) -> Self {
        Self(self.0.map(|lane| (lane.cast_unsigned() >> shift).cast_signed() & mask))
    }

    #[inline]
    fn unsigned(self) -> Self::Quads {
        self.0.map(|lane| lane.to_le_bytes().map(|byte| i16::from(byte) - OFFSET as i16))
    }

    #[inline]
    fn signed(self) -> Self::Quads {
        self.0.map(|lane| lane.to_le_bytes().map(|byte| byte.cast_signed().into()))
    }

    #[inline]
    fn dot(self, unsigned: Self::Quads, signed: Self::Quads) -> Self {
        let product = |lane: usize, byte: usize| i32::from(unsigned[lane][byte]) * i32::from(signed[lane][byte]);
        self.plus(Self(from_fn(|lane| (product(lane, 0) + product(lane, 1)) + (product(lane, 2) + product(lane, 3)))))
    }

    #[inline]
    unsafe fn read_bytes(source: *const u8) -> Self {
        // SAFETY: the caller vouches for the memory.
        Self(unsafe { *source.cast::<[u8; N]>() }.map(i32::from))
    }
}
