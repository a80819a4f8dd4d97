//! The left operand of an integer product, and gathering a block of it as rows of unsigned levels.

use std::ops::Range;

use super::{DEPTH_UNIT, equal_part};
use crate::{ConvShape, Quantization};

/// A short run of a patch is copied as this many bytes, which is faster than a call. Later runs overwrite the excess.
const SHORT_RUN: usize = 32;

/// The rows of a left operand, one after the other.
#[derive(Clone, Copy, Debug)]
pub enum Left<'a> {
    Levels(&'a [u8]),
    /// Quantized on the way.
    Floats(&'a [f32]),
}

impl Left<'_> {
    /// One of `count` equal parts, such as a matrix of a stack.
    pub fn part(self, part: [usize; 2]) -> Self {
        match self {
            Left::Levels(levels) => Left::Levels(&levels[equal_part(levels.len(), part)]),
            Left::Floats(values) => Left::Floats(&values[equal_part(values.len(), part)]),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Rows<'a> {
    Matrix(Left<'a>),
    /// The patches of one group, in channels-last images.
    Patches {
        images: &'a [u8],
        shape: &'a ConvShape,
        group: usize,
    },
}

impl<'a> Rows<'a> {
    /// The distance between gathered rows.
    pub fn stride(depth: usize) -> usize {
        (depth + SHORT_RUN).next_multiple_of(DEPTH_UNIT)
    }

    /// Some rows, where they lie or in `scratch`, and the distance between them.
    /// They can be read on to a multiple of `unit` rows, and each to a multiple of [`DEPTH_UNIT`].
    #[inline(always)]
    pub fn gather<'s>(
        self,
        (rows, unit): (Range<usize>, usize),
        depth: usize,
        quantization: Quantization,
        scratch: &'s mut [u8],
    ) -> (&'s [u8], usize)
    where
        'a: 's,
    {
        let stride = Rows::stride(depth);
        let (readable, start) = (rows.len().next_multiple_of(unit), rows.start * depth);
        let whole = &mut scratch[..readable * stride];
        let scratch = &mut whole[..rows.len() * stride];
        match self {
            Rows::Matrix(Left::Levels(levels)) => {
                let in_place = levels[start..].get(..(readable - 1) * depth + depth.next_multiple_of(DEPTH_UNIT));
                if let Some(levels) = in_place.filter(|_| !quantization.signed) {
                    return (levels, depth);
                }
                for (row, levels) in scratch.chunks_exact_mut(stride).zip(levels[start..].chunks_exact(depth)) {
                    row[..depth].copy_from_slice(levels);
                }
            }
            Rows::Matrix(Left::Floats(values)) => {
                for (row, values) in scratch.chunks_exact_mut(stride).zip(values[start..].chunks_exact(depth)) {
                    quantization.write_levels(values, row);
                }
            }
            Rows::Patches { images, shape, group } => {
                write_patches(images, shape, group, rows, quantization.zero as u8, scratch, stride);
            }
        }
        if quantization.signed {
            for level in &mut *scratch {
                *level ^= quantization.flip();
            }
        }
        (whole, stride)
    }
}

/// Writes the patch of each pixel by row, column and channel, one line of the result at a time.
#[inline(always)]
fn write_patches(
    images: &[u8],
    shape: &ConvShape,
    group: usize,
    mut pixels: Range<usize>,
    padding: u8,
    mut patches: &mut [u8],
    stride: usize,
) {
    let ConvShape { channels, groups, axes: [rows, columns], .. } = *shape;
    let (own, line_len) = (channels / groups, columns.input * channels);
    let (run, is_contiguous) = (columns.taps * own, groups == 1 && (columns.dilation == 1 || columns.taps == 1));
    let whole = if is_contiguous { columns.whole_windows() } else { 0..0 };
    while !pixels.is_empty() {
        let (line, first) = (pixels.start / columns.output, pixels.start % columns.output);
        let windows = first..columns.output.min(first + pixels.len());
        let (image, window_row) = (line / rows.output, line % rows.output);
        let (current, later) = patches.split_at_mut(windows.len() * stride);
        for tap_row in 0..rows.taps {
            let row = usize::try_from(rows.position(window_row, tap_row)).ok().filter(|&row| row < rows.input);
            let line = row.map(|row| &images[(image * rows.input + row) * line_len + group * own..]);
            for (window, patch) in windows.clone().zip(current.chunks_exact_mut(stride)) {
                let patch = &mut patch[tap_row * run..];
                match line {
                    None => patch[..run].fill(padding),
                    Some(line) if whole.contains(&window) => {
                        let source = &line[columns.position(window, 0) as usize * channels..];
                        match source.first_chunk::<SHORT_RUN>() {
                            Some(bytes) if run <= SHORT_RUN => patch[..SHORT_RUN].copy_from_slice(bytes),
                            _ => patch[..run].copy_from_slice(&source[..run]),
                        }
                    }
                    Some(line) => {
                        for tap in 0..columns.taps {
                            let (column, target) = (columns.position(window, tap), &mut patch[tap * own..][..own]);
                            match usize::try_from(column).ok().filter(|&column| column < columns.input) {
                                Some(column) => target.copy_from_slice(&line[column * channels..][..own]),
                                None => target.fill(padding),
                            }
                        }
                    }
                }
            }
        }
        (patches, pixels.start) = (later, pixels.start + windows.len());
    }
}
