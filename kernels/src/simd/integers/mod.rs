//! One abstract vector of `i32`, whose lanes can also be read as four bytes each and multiplied as such.
//!
//! As with [`Vector`], having an `I: Integers` in scope proves that the CPU can execute it.

#[cfg(target_arch = "x86_64")]
pub(super) mod avx2;
#[cfg(target_arch = "aarch64")]
pub(super) mod neon;
pub(super) mod portable;
#[cfg(target_arch = "x86_64")]
pub(super) mod vnni;

use super::Vector;

/// Work that is generic over the vector of integers.
pub(crate) trait IntegerKernel {
    type Output;

    /// Mark this `#[inline(always)]`, as for [`Kernel::run`](super::Kernel::run).
    fn run<I: Integers>(self) -> Self::Output;
}

/// A register of `i32` lanes. All arithmetic wraps.
pub(crate) trait Integers: Copy + 'static {
    /// As many `f32` lanes.
    type Floats: Vector;
    /// Four bytes in each lane, in the form in which [`dot`](Self::dot) multiplies them.
    type Quads: Copy;

    const LANES: usize = Self::Floats::LANES;
    /// The rows of the tile of sums that a matrix product keeps in registers.
    const TILE_ROWS: usize;
    /// The width of that tile, in vectors.
    const TILE_VECTORS: usize;
    /// What [`unsigned`](Self::unsigned) takes off each byte, where the hardware multiplies only signed ones.
    const OFFSET: i32 = 0;

    /// As [`Vector::outlined`].
    fn outlined<R>(body: impl FnOnce() -> R) -> R;

    fn splat(value: i32) -> Self;

    fn from_bits(bits: Self::Floats) -> Self;

    fn to_bits(self) -> Self::Floats;

    fn to_floats(self) -> Self::Floats;

    /// Rounds to even. The result is meaningless beyond 2^22.
    fn rounded(values: Self::Floats) -> Self;

    fn plus(self, other: Self) -> Self;

    fn minus(self, other: Self) -> Self;

    fn times(self, other: Self) -> Self;

    /// `(lane >> shift) & mask`, shifting zeros in.
    fn field(self, shift: i32, mask: i32) -> Self;

    fn unsigned(self) -> Self::Quads;

    fn signed(self) -> Self::Quads;

    /// Adds the four products of bytes to each lane. Nothing saturates.
    fn dot(self, unsigned: Self::Quads, signed: Self::Quads) -> Self;

    /// As [`dot`](Self::dot), for unsigned bytes below 16.
    #[inline(always)]
    fn dot_nibbles(self, nibbles: Self, signed: Self) -> Self {
        self.dot(nibbles.unsigned(), signed.signed())
    }

    /// One unsigned byte for each lane.
    ///
    /// # Safety
    /// `LANES` bytes must be readable at `source`.
    unsafe fn read_bytes(source: *const u8) -> Self;

    /// Writes the lowest byte of the first `count` lanes.
    ///
    /// # Safety
    /// `count <= LANES` bytes must be writable at `target`.
    #[inline(always)]
    unsafe fn write_bytes(self, target: *mut u8, count: usize) {
        let bytes = self.to_bits().to_array().map(|lane| lane.to_bits() as u8);
        // SAFETY: the caller vouches for `target`, and the array holds any vector.
        unsafe {
            if count == Self::LANES {
                return target.copy_from_nonoverlapping(bytes.as_ptr(), Self::LANES);
            }
            target.copy_from_nonoverlapping(bytes.as_ptr(), count);
        }
    }

    /// # Safety
    /// `LANES` values must be readable at `source`.
    #[inline(always)]
    unsafe fn read(source: *const i32) -> Self {
        // SAFETY: the caller vouches for the memory.
        Self::from_bits(unsafe { Self::Floats::read(source.cast()) })
    }

    /// # Safety
    /// `LANES` values must be writable at `target`.
    #[inline(always)]
    unsafe fn write(self, target: *mut i32) {
        // SAFETY: the caller vouches for the memory.
        unsafe { self.to_bits().write(target.cast()) }
    }

    /// Loads the start of a slice, with zeros in the lanes beyond its end.
    #[inline(always)]
    fn load(values: &[i32]) -> Self {
        Self::from_bits(Self::Floats::load(bytemuck::cast_slice(values)))
    }
}
