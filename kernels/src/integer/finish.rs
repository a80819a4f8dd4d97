//! What happens to the sums of an integer product on their way to memory.

use std::marker::PhantomData;
use std::ops::Range;

use super::equal_part;
use crate::activation::activate;
use crate::rows::Rows;
use crate::simd::{Integers, Vector, inlined};
use crate::{Activation, Quantization};

/// `activation(float(sum + addend) * (scale * column scale) * row scale + bias + residual)`.
///
/// A list may be empty, which leaves its step out. One for the columns or rows may have one value for all.
#[derive(Clone, Copy, Debug)]
pub struct Rescaling<'a> {
    /// For the columns.
    pub addends: &'a [i32],
    pub scale: f32,
    pub column_scales: &'a [f32],
    pub row_scales: &'a [f32],
    /// For the columns.
    pub bias: &'a [f32],
    /// Stored like the result.
    pub residual: &'a [f32],
    pub activation: Activation,
}

impl Rescaling<'_> {
    pub const NONE: Self = Rescaling {
        addends: &[],
        scale: 1.0,
        column_scales: &[],
        row_scales: &[],
        bias: &[],
        residual: &[],
        activation: Activation::Identity,
    };

    /// The same for one of `count` equal parts of the rows.
    pub fn part(self, part: [usize; 2]) -> Self {
        let row_scales = if self.row_scales.len() > 1 {
            &self.row_scales[equal_part(self.row_scales.len(), part)]
        } else {
            self.row_scales
        };
        Rescaling { row_scales, residual: &self.residual[equal_part(self.residual.len(), part)], ..self }
    }
}

/// A row-major result.
#[derive(Debug)]
pub enum Results<'a> {
    /// The sums and their addends, without the rest of the rescaling.
    Sums(&'a mut [i32]),
    Floats(&'a mut [f32]),
    Levels(&'a mut [u8], Quantization),
}

impl Results<'_> {
    /// One of `count` equal parts of the rows.
    pub fn part(&mut self, part: [usize; 2]) -> Results<'_> {
        fn of<T>(values: &mut [T], part: [usize; 2]) -> &mut [T] {
            let range = equal_part(values.len(), part);
            &mut values[range]
        }
        match self {
            Results::Sums(y) => Results::Sums(of(y, part)),
            Results::Floats(y) => Results::Floats(of(y, part)),
            Results::Levels(y, quantization) => Results::Levels(of(y, part), *quantization),
        }
    }
}

#[derive(Clone, Copy)]
enum Target {
    Sums(*mut i32),
    Floats(*mut f32),
    Levels(*mut u8, Quantization),
}

/// A result that several tasks fill.
pub(super) struct Finisher<'a> {
    rescaling: Rescaling<'a>,
    target: Target,
    shape: [usize; 2],
    borrow: PhantomData<&'a mut [u8]>,
}

// SAFETY: only `finish` touches the result, and its callers must be alone in writing each element.
unsafe impl Sync for Finisher<'_> {}

/// The sums for a rectangle of the result, from which the zero points are still to be taken.
pub(super) struct Strip<'a> {
    /// Each row is stored in whole vectors.
    pub sums: &'a mut [i32],
    pub stride: usize,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    /// How often each sum still needs the sum of its column's weights.
    pub multiple: i32,
    pub weight_sums: &'a [i32],
    /// The weights' zero points, and the sum of each row of the left operand less its own zero point.
    pub zeros: Option<[&'a [i32]; 2]>,
}

impl<'a> Finisher<'a> {
    /// Panics unless all the lengths fit the shape.
    pub fn new(rescaling: Rescaling<'a>, results: Results<'a>, shape @ [rows, columns]: [usize; 2]) -> Self {
        let (target, len) = match results {
            Results::Sums(y) => (Target::Sums(y.as_mut_ptr()), y.len()),
            Results::Floats(y) => (Target::Floats(y.as_mut_ptr()), y.len()),
            Results::Levels(y, quantization) => (Target::Levels(y.as_mut_ptr(), quantization), y.len()),
        };
        let Rescaling { addends, column_scales, row_scales, bias, residual, .. } = rescaling;
        let fits = [addends.len(), column_scales.len(), bias.len()].iter().all(|&len| len <= 1 || len == columns)
            && (row_scales.len() <= 1 || row_scales.len() == rows)
            && (residual.is_empty() || residual.len() == len);
        assert!(fits && len == rows * columns, "the operands of an integer product do not fit its result");
        Finisher { rescaling, target, shape, borrow: PhantomData }
    }

    /// # Safety
    /// No other thread may touch the strip's part of the result.
    #[inline(always)]
    pub unsafe fn finish<I: Integers>(&self, strip: Strip<'_>) {
        let Strip { rows, columns, .. } = &strip;
        let holds_rows = strip.sums.len() >= rows.len() * strip.stride
            && strip.stride >= columns.len().next_multiple_of(I::LANES)
            && strip.zeros.is_none_or(|[_, row_sums]| row_sums.len() >= rows.len());
        assert!(holds_rows && rows.end <= self.shape[0] && columns.end <= self.shape[1]);
        let Rescaling { row_scales, residual, activation, .. } = self.rescaling;
        let is_plain = row_scales.is_empty() && residual.is_empty() && strip.zeros.is_none();
        // SAFETY: the strip was just checked, and the caller vouches that it is alone.
        I::outlined(inlined!(move || unsafe {
            match (self.target, activation.as_clamp()) {
                (Target::Levels(y, to), Some(clamp)) if is_plain && to.scale > 0.0 => {
                    self.requantize::<I, I::Floats>(&strip, y, to, clamp)
                }
                _ => self.rescale::<I, I::Floats>(strip),
            }
        }));
    }

    /// What is added to the sums of one vector of columns, then their factors, and then their bias.
    #[inline(always)]
    fn columns<I: Integers<Floats = V>, V: Vector>(&self, strip: &Strip<'_>, first: usize) -> (I, V, V) {
        let (Rescaling { addends, scale, column_scales, bias, .. }, column) =
            (self.rescaling, strip.columns.start + first);
        let addends = I::from_bits(for_columns(bytemuck::cast_slice(addends), column, 0.0));
        let offsets = I::load(&strip.weight_sums[first..]).times(I::splat(strip.multiple)).plus(addends);
        // Adding -0 changes nothing, not even the sign of a zero.
        (offsets, V::splat(scale) * for_columns(column_scales, column, 1.0), for_columns(bias, column, -0.0))
    }

    /// The usual way to levels, in one multiply-add. It takes one vector of columns at a time, as `rescale` does,
    /// so that all that belongs to the columns stays in registers.
    ///
    /// # Safety
    /// As for [`finish`](Self::finish), which has checked the strip.
    #[inline(always)]
    unsafe fn requantize<I: Integers<Floats = V>, V: Vector>(
        &self,
        strip: &Strip<'_>,
        y: *mut u8,
        to: Quantization,
        (low, high): (f32, f32),
    ) {
        let (narrow, width) = (Narrow::<I>::new(to, [low / to.scale, high / to.scale]), self.shape[1]);
        let (sums, stride, rows, y) =
            (strip.sums.as_ptr(), strip.stride, strip.rows.len(), y.wrapping_add(self.corner(strip)));
        for first in (0..strip.columns.len()).step_by(I::LANES) {
            let (offsets, factors, shifts) = self.columns::<I, V>(strip, first);
            let (factors, shifts) = (factors / V::splat(to.scale), shifts * V::splat(to.scale.recip()));
            let write = inlined!(|lanes: usize| for row in 0..rows {
                // SAFETY: the strip holds whole vectors for each of its rows, and lies within the result.
                unsafe {
                    let sum = I::read(sums.add(row * stride + first)).plus(offsets);
                    narrow
                        .levels(sum.to_floats().mul_add(factors, shifts))
                        .write_bytes(y.add(row * width + first), lanes);
                }
            });
            match strip.columns.len() - first {
                lanes if lanes < I::LANES => write(lanes),
                _ => write(I::LANES),
            }
        }
    }

    /// Any other way. On the way to levels, the floats take the place of the sums.
    ///
    /// # Safety
    /// As for [`finish`](Self::finish), which has checked the strip.
    #[inline(always)]
    unsafe fn rescale<I: Integers<Floats = V>, V: Vector>(&self, strip: Strip<'_>) {
        let Rescaling { row_scales, residual, activation, .. } = self.rescaling;
        let (size, width, corner, stride) =
            ([strip.rows.len(), strip.columns.len()], self.shape[1], self.corner(&strip), strip.stride);
        let (sums, clamp) = (strip.sums.as_mut_ptr(), activation.as_clamp());
        let (low, high) = clamp.unwrap_or((f32::NEG_INFINITY, f32::INFINITY));
        let (target, target_stride) = match self.target {
            Target::Sums(y) => (y.wrapping_add(corner).cast(), width),
            Target::Floats(y) => (y.wrapping_add(corner), width),
            Target::Levels(..) => (sums.cast::<f32>(), stride),
        };
        let keeps_sums = matches!(self.target, Target::Sums(_));
        // SAFETY: the strip holds whole vectors for each of its rows, and lies within the result and the residual.
        unsafe {
            for first in (0..size[1]).step_by(I::LANES) {
                let ((offsets, factors, shifts), lanes) =
                    (self.columns::<I, V>(&strip, first), I::LANES.min(size[1] - first));
                for row in 0..size[0] {
                    let mut sum = I::read(sums.add(row * stride + first)).plus(offsets);
                    if let Some([zeros, row_sums]) = strip.zeros {
                        sum = sum.minus(I::load(&zeros[first..]).times(I::splat(row_sums[row])));
                    }
                    let mut value = sum.to_floats() * factors;
                    if !row_scales.is_empty() {
                        value = value * V::splat(row_scales[(strip.rows.start + row).min(row_scales.len() - 1)]);
                    }
                    value = value + shifts;
                    if !residual.is_empty() {
                        value = value + V::read_first(residual.as_ptr().add(corner + row * width + first), lanes);
                    }
                    value =
                        if keeps_sums { sum.to_bits() } else { value.at_least(V::splat(low)).at_most(V::splat(high)) };
                    value.write_first(target.add(row * target_stride + first), lanes);
                }
            }
            if clamp.is_none() && !keeps_sums {
                activate::<V>(activation, Rows::from_raw(target, size, target_stride));
            }
            let Target::Levels(y, to) = self.target else { return };
            let narrow = Narrow::<I>::new(to, [f32::NEG_INFINITY, f32::INFINITY]);
            for row in 0..size[0] {
                for first in (0..size[1]).step_by(I::LANES) {
                    let steps = V::read(target.add(row * stride + first)) / V::splat(to.scale);
                    narrow
                        .levels(steps)
                        .write_bytes(y.add(corner + row * width + first), I::LANES.min(size[1] - first));
                }
            }
        }
    }

    /// Where a strip starts in the result.
    #[inline(always)]
    fn corner(&self, strip: &Strip<'_>) -> usize {
        strip.rows.start * self.shape[1] + strip.columns.start
    }
}

/// The values of a list for the columns from `first` on.
#[inline(always)]
fn for_columns<V: Vector>(list: &[f32], first: usize, absent: f32) -> V {
    match *list {
        [] => V::splat(absent),
        [only] => V::splat(only),
        _ => V::load(&list[first..]),
    }
}

/// Rounds values that are counted in steps of the scale to levels.
struct Narrow<I: Integers> {
    bounds: [I::Floats; 2],
    zero: I,
}

impl<I: Integers> Narrow<I> {
    /// The values are first clamped to `low` and `high`.
    #[inline(always)]
    fn new(quantization: Quantization, [low, high]: [f32; 2]) -> Self {
        let (least, greatest) = quantization.bounds();
        let [low, high] = [low.max(least).min(greatest), high.max(least).min(greatest)];
        Narrow { bounds: [I::Floats::splat(low), I::Floats::splat(high)], zero: I::splat(quantization.zero) }
    }

    #[inline(always)]
    fn levels(&self, steps: I::Floats) -> I {
        let [low, high] = self.bounds;
        // The comparison also sends NaN to the least level.
        I::rounded(I::Floats::select(low.less_than(steps), steps, low).at_most(high)).plus(self.zero)
    }
}
