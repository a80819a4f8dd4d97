//! Conversions between floats and 8-bit levels.

use super::math::round_small;
use super::rows::Input;
use super::simd::{Isa, Kernel, Vector, inlined};

/// Level `l` stands for `(l - zero) * scale`. Levels are stored as bytes, whether they are signed or not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quantization {
    pub scale: f32,
    pub zero: i32,
    pub signed: bool,
}

impl Quantization {
    /// Levels that stand for themselves.
    pub const fn whole_numbers(signed: bool) -> Quantization {
        Quantization { scale: 1.0, zero: 0, signed }
    }

    /// The unsigned levels that cover the values and zero, as DynamicQuantizeLinear chooses them.
    pub fn covering(values: &[f32], isa: Isa) -> Quantization {
        let (least, greatest) = isa.dispatch(Range(values));
        let scale = if least == greatest { 1.0 } else { (greatest - least) / 255.0 };
        let zero = Quantization::whole_numbers(false).level(-least / scale).into();
        Quantization { scale, zero, signed: false }
    }

    /// Rounds to even and saturates. NaN becomes the least level, as in ONNX Runtime.
    pub fn quantize(self, values: &[f32], levels: &mut [u8], isa: Isa) {
        isa.vectorized(inlined!(move || self.write_levels(values, levels)));
    }

    pub fn dequantize(self, levels: &[u8], values: &mut [f32], isa: Isa) {
        isa.vectorized(inlined!(move || self.write_values(levels, values)));
    }

    /// Reduces levels of `[outer, len, inner]` to the means of their values, `[outer, inner]`.
    /// The sums are exact if `len` is below 2^16.
    pub fn means(self, levels: &[u8], means: &mut [f32], [len, inner]: [usize; 2], isa: Isa) {
        isa.vectorized(inlined!(move || for (plane, means) in
            levels.chunks_exact(len * inner).zip(means.chunks_exact_mut(inner))
        {
            means.fill(0.0);
            for row in plane.chunks_exact(inner) {
                for (sum, &level) in means.iter_mut().zip(row) {
                    *sum += Quantization { scale: 1.0, ..self }.value(level);
                }
            }
            for mean in means {
                *mean = *mean / len as f32 * self.scale;
            }
        }));
    }

    #[inline(always)]
    pub(super) fn write_levels(self, values: &[f32], levels: &mut [u8]) {
        for (level, &value) in levels.iter_mut().zip(values) {
            *level = self.level(value);
        }
    }

    #[inline(always)]
    pub(super) fn write_values(self, levels: &[u8], values: &mut [f32]) {
        for (value, &level) in values.iter_mut().zip(levels) {
            *value = self.value(level);
        }
    }

    #[inline(always)]
    pub(super) fn level(self, value: f32) -> u8 {
        (self.steps(value) + self.zero) as u8
    }

    #[inline(always)]
    pub(super) fn value(self, level: u8) -> f32 {
        (i32::from(level ^ self.flip()) - self.unsigned_zero()) as f32 * self.scale
    }

    /// The nearest level, less the zero point.
    #[inline(always)]
    pub(super) fn steps(self, value: f32) -> i32 {
        let (scaled, (low, high)) = (value / self.scale, self.bounds());
        let scaled = if scaled > low { scaled } else { low };
        round_small(if scaled < high { scaled } else { high })
    }

    /// The least and the greatest level, less the zero point.
    #[inline(always)]
    pub(super) fn bounds(self) -> (f32, f32) {
        (-self.unsigned_zero() as f32, (255 - self.unsigned_zero()) as f32)
    }

    /// The bits to flip in a level so that it is unsigned, and in the same order.
    #[inline(always)]
    pub(super) fn flip(self) -> u8 {
        if self.signed { 0x80 } else { 0 }
    }

    /// The zero point of levels that were [flipped](Self::flip).
    #[inline(always)]
    pub(super) fn unsigned_zero(self) -> i32 {
        self.zero + i32::from(self.flip())
    }
}

/// The least and the greatest of the values and zero. NaN is passed over.
struct Range<'a>(&'a [f32]);

impl Kernel for Range<'_> {
    type Output = (f32, f32);

    #[inline(always)]
    fn run<V: Vector>(self) -> (f32, f32) {
        let (mut least, mut greatest) = (0f32, 0f32);
        // The second pass over a piece finds it in the L1 cache.
        for piece in self.0.chunks(4096) {
            (least, greatest) = (Input(piece).extreme::<V, false>(least), Input(piece).extreme::<V, true>(greatest));
        }
        (least, greatest)
    }
}
