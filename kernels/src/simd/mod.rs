//! One abstract vector of `f32`, and the run-time choice of the instruction set behind it.
//!
//! The concrete vector types are private to this module, and only [`Isa::dispatch`] hands one to generic code.
//! Having a `V: Vector` in scope therefore proves that the CPU can execute it, and its arithmetic is safe.
//!
//! A new instruction set needs one file that implements [`Vector`], and its lines in `isa.rs`.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod integers;
mod isa;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;

use std::ops::{Add, Div, Mul, Sub};

pub(super) use integers::{IntegerKernel, Integers};
pub use isa::{Isa, look_up};

/// The lanes of the widest vector.
pub(super) const MAX_LANES: usize = 16;

/// The floats in a cache line.
pub(super) const LINE: usize = 16;

/// Work that is generic over the vector type.
pub(super) trait Kernel {
    type Output;

    /// Mark this `#[inline(always)]`, like everything it calls with `V`: code is compiled for the instruction set
    /// only where it is inlined into [`Vector::outlined`].
    fn run<V: Vector>(self) -> Self::Output;
}

/// A register of `f32` lanes.
pub(super) trait Vector:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self> + 'static
{
    /// One truth value per lane.
    type Mask: Copy;

    const LANES: usize;
    /// The rows of the tile of sums that a matrix product keeps in registers.
    const TILE_ROWS: usize;
    /// The width of that tile, in vectors.
    const TILE_VECTORS: usize;

    /// Compiles an `#[inline(always)]` closure as a function of its own, with the instruction set enabled.
    fn outlined<R>(body: impl FnOnce() -> R) -> R;

    fn splat(value: f32) -> Self;

    /// # Safety
    /// `LANES` values must be readable at `source`.
    unsafe fn read(source: *const f32) -> Self;

    /// # Safety
    /// `LANES` values must be writable at `target`.
    unsafe fn write(self, target: *mut f32);

    /// Reads the first `count` lanes; the others are zero.
    ///
    /// # Safety
    /// `count <= LANES` values must be readable at `source`.
    #[inline(always)]
    unsafe fn read_first(source: *const f32, count: usize) -> Self {
        let mut lanes = [0.0; MAX_LANES];
        // SAFETY: the caller vouches for `source`, and `lanes` holds any vector.
        unsafe {
            if count == Self::LANES {
                return Self::read(source);
            }
            source.copy_to_nonoverlapping(lanes.as_mut_ptr(), count);
            Self::read(lanes.as_ptr())
        }
    }

    /// Writes the first `count` lanes.
    ///
    /// # Safety
    /// `count <= LANES` values must be writable at `target`.
    #[inline(always)]
    unsafe fn write_first(self, target: *mut f32, count: usize) {
        // SAFETY: the caller vouches for `target`, and the array holds any vector.
        unsafe {
            if count == Self::LANES {
                return self.write(target);
            }
            target.copy_from_nonoverlapping(self.to_array().as_ptr(), count);
        }
    }

    /// `self * factor + addend`, with one rounding where the hardware has that.
    fn mul_add(self, factor: Self, addend: Self) -> Self;

    /// The larger of the two. A NaN in `self` stays; with one in `low` the result is either operand.
    fn at_least(self, low: Self) -> Self;

    /// The smaller of the two. A NaN in `self` stays; with one in `high` the result is either operand.
    fn at_most(self, high: Self) -> Self;

    fn abs(self) -> Self;

    /// Flips the sign in each lane where `sign` has its sign bit set.
    fn times_sign_of(self, sign: Self) -> Self;

    /// Adds a whole number to each exponent field. The result is exact if it is a normal number, else meaningless.
    fn times_two_to(self, exponent: Self) -> Self;

    /// False where either is NaN.
    fn less_than(self, other: Self) -> Self::Mask;

    fn select(mask: Self::Mask, if_true: Self, if_false: Self) -> Self;

    /// The lanes `a0 b0 a1 b1 …`, as a first and a second vector.
    fn interleave(self, other: Self) -> (Self, Self);

    /// Loads the start of a slice, with zeros in the lanes beyond its end.
    #[inline(always)]
    fn load(values: &[f32]) -> Self {
        let source = values.as_ptr();
        // SAFETY: neither call reads beyond the slice.
        unsafe { if values.len() >= Self::LANES { Self::read(source) } else { Self::read_first(source, values.len()) } }
    }

    /// Stores as many lanes as the slice has room for.
    #[inline(always)]
    fn store(self, values: &mut [f32]) {
        let target = values.as_mut_ptr();
        // SAFETY: neither call writes beyond the slice.
        unsafe { if values.len() >= Self::LANES { self.write(target) } else { self.write_first(target, values.len()) } }
    }

    /// The lanes, followed by zeros.
    #[inline(always)]
    fn to_array(self) -> [f32; MAX_LANES] {
        let mut lanes = [0.0; MAX_LANES];
        // SAFETY: `lanes` holds any vector.
        unsafe { self.write(lanes.as_mut_ptr()) };
        lanes
    }
}

/// Marks a closure `#[inline(always)]`, so that it is compiled with its caller's instruction set.
macro_rules! inlined {
    ($($closure:tt)+) => { std::convert::identity(#[inline(always)] $($closure)+) };
}
pub(super) use inlined;

/// Runs the body for each index below a constant of at most 8, with the index a constant too.
///
/// A loop would do if the compiler always unrolled it; where it does not, the whole tile moves to the stack.
/// A smaller limit in front, as in `unrolled!(4: row in ROWS => …)`, spares the compiler the other copies.
macro_rules! unrolled {
    (2: $index:ident in $count:expr => $body:expr) => {
        unrolled!($index, $count, $body, 0 1)
    };
    (4: $index:ident in $count:expr => $body:expr) => {
        unrolled!($index, $count, $body, 0 1 2 3)
    };
    ($index:ident in $count:expr => $body:expr) => {
        unrolled!($index, $count, $body, 0 1 2 3 4 5 6 7)
    };
    ($index:ident, $count:expr, $body:expr, $($value:literal)+) => {{
        const { assert!($count <= [$($value),+].len()) };
        $(if const { $value < $count } {
            let $index: usize = $value;
            $body;
        })+
    }};
}
pub(super) use unrolled;

/// Transposes the square held in the first `V::LANES` vectors.
#[inline(always)]
pub(super) fn transpose<V: Vector>(mut rows: [V; MAX_LANES]) -> [V; MAX_LANES] {
    // A perfect shuffle rotates each element's index by one bit, so log2(LANES) of them swap row and column.
    for _ in 0..V::LANES.ilog2() {
        let before = rows;
        for pair in 0..V::LANES / 2 {
            (rows[2 * pair], rows[2 * pair + 1]) = before[pair].interleave(before[pair + V::LANES / 2]);
        }
    }
    rows
}

/// Combines all lanes, and puts the result in each.
#[inline(always)]
pub(super) fn across_lanes<V: Vector>(mut vector: V, combine: impl Fn(V, V) -> V) -> V {
    for _ in 0..V::LANES.ilog2() {
        let (first_half, second_half) = vector.interleave(vector);
        vector = combine(first_half, second_half);
    }
    vector
}

/// The sum of all lanes.
#[inline(always)]
pub(super) fn lane_sum<V: Vector>(vector: V) -> f32 {
    across_lanes(vector, V::add).to_array()[0]
}

/// Lane `i` of the result is the sum of all lanes of vector `i`.
#[inline(always)]
pub(super) fn lane_sums<V: Vector>(mut vectors: [V; MAX_LANES]) -> V {
    // The shuffles of `transpose`, with the two halves added after each round.
    for round in 1..=V::LANES.ilog2() {
        let count = V::LANES >> round;
        for pair in 0..count {
            let (first, second) = vectors[pair].interleave(vectors[pair + count]);
            vectors[pair] = first + second;
        }
    }
    vectors[0]
}

/// Asks for the line at `address` in the L2 cache. Any address will do.
#[inline(always)]
pub(super) fn prefetch(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch cannot fault, and every x86-64 CPU has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Asks for the line at `address` in the L1 cache. A lone row streams weights faster so than by [`prefetch`].
#[inline(always)]
pub(super) fn prefetch_near(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch cannot fault, and every x86-64 CPU has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// How many floats ahead [`prefetch_near`] should reach in each of four streams.
pub(super) const NEAR: usize = 128;

/// Implements the four arithmetic operators of a vector type by intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! operators {
    ($vector:ident: $($operator:ident $method:ident $intrinsic:ident),+) => {$(
        impl std::ops::$operator for $vector {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                // SAFETY: the type is only used on a CPU that has the instruction.
                Self(unsafe { $intrinsic(self.0, other.0) })
            }
        }
    )+};
}

/// Defines safe methods of [`Vector`] whose bodies are intrinsics that touch registers only.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! register_methods {
    ($(fn $name:ident $parameters:tt -> $output:ty $body:block)+) => {$(
        #[inline(always)]
        fn $name $parameters -> $output {
            // SAFETY: the type is only used on a CPU that has the instructions.
            unsafe { $body }
        }
    )+};
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use {operators, register_methods};
