//! Products and convolutions of 8-bit levels, summed exactly in 32 bits.
//!
//! The hardware multiplies unsigned bytes by signed ones, so every left operand is made unsigned and every right one
//! signed, with its zero point moved alike. The zero points are then taken out of the finished sums:
//! `Σ (a - p)(w - q) = Σ aw - p Σ w - q Σ (a - p)`.
//!
//! `pack` lays the weights out, `left` gathers a block of rows or patches, `gemm` has `tile` or `amx` multiply the two, and `finish`
//! turns the sums into results while they are in the L1 cache. `conv` and `depthwise` build on these.

#[cfg(all(target_arch = "x86_64", target_os = "linux", not(miri)))]
pub(super) mod amx;
#[cfg(not(all(target_arch = "x86_64", target_os = "linux", not(miri))))]
#[path = "no_amx.rs"]
pub(super) mod amx;
mod conv;
mod depthwise;
mod finish;
mod gemm;
mod left;
mod pack;
mod pool;
mod tile;

pub use conv::IntegerFilters;
pub use finish::{Rescaling, Results};
pub use gemm::IntegerGemm;
pub use left::Left;
pub use pack::{Levels, PackedLevels};

/// The bytes that are multiplied in one lane.
const QUAD: usize = 4;
/// Packed weights go on with zeros to a multiple of this depth, which is that of a matrix instruction.
const DEPTH_UNIT: usize = 64;

/// One of `count` equal parts of `0..len`.
fn equal_part(len: usize, [index, count]: [usize; 2]) -> std::ops::Range<usize> {
    index * len / count..(index + 1) * len / count
}
