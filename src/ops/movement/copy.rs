//! Copying elements of any type, sub-byte ones and strings included, without looking at their values.

use bytes::Bytes;

use crate::error::{Error, Result, ensure, unsupported};
use crate::ops::work::spend_on;
use crate::tensor::{DType, Shape, Tensor, element_count};

/// A tensor that is being filled in row-major order with elements of other tensors of its type.
pub(super) struct Filler {
    dtype: DType,
    cells: Cells,
}

enum Cells {
    /// Elements of `width` whole bytes.
    Whole {
        width: usize,
        bytes: Vec<u8>,
    },
    /// Elements narrower than a byte, one to a byte until they are packed.
    Narrow {
        bits: usize,
        codes: Vec<u8>,
    },
    Strings(Vec<Bytes>),
}

/// An empty vector with room for `count` items, or an error where that is more than the machine has.
pub(super) fn reserve<T>(count: usize) -> Result<Vec<T>> {
    spend_on::<T>(count)?;
    let mut items = Vec::new();
    let too_large = |_| Error::Limit(format!("{} bytes do not fit in memory", count as u128 * size_of::<T>() as u128));
    items.try_reserve_exact(count).map_err(too_large)?;
    Ok(items)
}

/// The distance between neighbours along each axis of a row-major tensor.
pub(super) fn strides(shape: &[usize]) -> Vec<isize> {
    (0..shape.len()).map(|axis| shape[axis + 1..].iter().product::<usize>() as isize).collect()
}

/// The number of elements before an axis, along it, and after it.
pub(super) fn around(shape: &[usize], axis: usize) -> (usize, usize, usize) {
    (shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product())
}

impl Filler {
    /// Builds a tensor by calling `fill`, unless it has no elements.
    pub(super) fn build(dtype: DType, shape: &[usize], fill: impl FnOnce(&mut Filler) -> Result<()>) -> Result<Tensor> {
        let count = element_count(shape)?;
        let cells = match (dtype.size(), dtype.bits()) {
            (Some(width), _) => Cells::Whole { width, bytes: reserve(count.saturating_mul(width))? },
            (None, Some(bits)) => Cells::Narrow { bits, codes: reserve(count)? },
            _ if dtype == DType::String => Cells::Strings(reserve(count)?),
            _ => return Err(unsupported!("cannot move elements of {dtype}")),
        };
        let mut filler = Filler { dtype, cells };
        if count > 0 {
            fill(&mut filler)?;
        }
        match filler.cells {
            Cells::Whole { bytes, .. } => Tensor::from_bytes(dtype, shape, bytes.into()),
            Cells::Narrow { bits, codes } => Tensor::from_bytes(dtype, shape, pack(&codes, bits).into()),
            Cells::Strings(strings) => Tensor::from_strings(shape, strings),
        }
    }

    /// Appends `count` consecutive elements of `source`.
    pub(super) fn copy(&mut self, source: &Tensor, start: usize, count: usize) {
        debug_assert_eq!(source.dtype(), self.dtype);
        match &mut self.cells {
            Cells::Whole { width, bytes } => {
                bytes.extend_from_slice(&source.bytes()[start * *width..][..count * *width]);
            }
            Cells::Narrow { bits, codes } => {
                codes.extend((start..start + count).map(|index| unpack(source.bytes(), *bits, index)));
            }
            Cells::Strings(strings) => strings.extend_from_slice(&source.strings().unwrap_or(&[])[start..][..count]),
        }
    }

    /// Appends `count` elements of `source` that lie `step` apart.
    pub(super) fn copy_every(&mut self, source: &Tensor, start: usize, step: isize, count: usize) {
        fn pick<const WIDTH: usize>(source: &[u8], positions: impl Iterator<Item = usize>, into: &mut Vec<u8>) {
            let (cells, _) = source.as_chunks::<WIDTH>();
            into.extend(positions.flat_map(|position| cells[position]));
        }
        let positions = (0..count as isize).map(|index| start.wrapping_add_signed(index * step));
        match &mut self.cells {
            _ if step == 1 => self.copy(source, start, count),
            Cells::Whole { width: 1, bytes } => pick::<1>(source.bytes(), positions, bytes),
            Cells::Whole { width: 2, bytes } => pick::<2>(source.bytes(), positions, bytes),
            Cells::Whole { width: 4, bytes } => pick::<4>(source.bytes(), positions, bytes),
            Cells::Whole { width: 8, bytes } => pick::<8>(source.bytes(), positions, bytes),
            _ => positions.for_each(|position| self.copy(source, position, 1)),
        }
    }

    /// Appends `rows` runs as [`Filler::copy_every`] does, each starting one element after the last. That transposes
    /// a matrix, so it goes tile by tile to stay in the cache.
    fn copy_columns(&mut self, source: &Tensor, start: usize, step: usize, rows: usize, count: usize) {
        fn tiled<const WIDTH: usize>(source: &[u8], [start, step, rows, count]: [usize; 4], into: &mut Vec<u8>) {
            const TILE: usize = 32;
            let cells = &source.as_chunks::<WIDTH>().0[start..];
            for top in (0..rows).step_by(TILE) {
                let filled = into.len();
                into.resize(filled + TILE.min(rows - top) * count * WIDTH, 0);
                let band = into[filled..].as_chunks_mut::<WIDTH>().0;
                for left in (0..count).step_by(TILE) {
                    for (row, line) in (top..).zip(band.chunks_exact_mut(count)) {
                        for (column, cell) in (left..).zip(&mut line[left..count.min(left + TILE)]) {
                            *cell = cells[column * step + row];
                        }
                    }
                }
            }
        }
        let layout = [start, step, rows, count];
        match &mut self.cells {
            Cells::Whole { width: 1, bytes } => tiled::<1>(source.bytes(), layout, bytes),
            Cells::Whole { width: 2, bytes } => tiled::<2>(source.bytes(), layout, bytes),
            Cells::Whole { width: 4, bytes } => tiled::<4>(source.bytes(), layout, bytes),
            Cells::Whole { width: 8, bytes } => tiled::<8>(source.bytes(), layout, bytes),
            _ => (0..rows).for_each(|row| self.copy_every(source, start + row, step as isize, count)),
        }
    }

    /// Replaces `count` elements, from position `at` on, with consecutive elements of `source`.
    pub(super) fn overwrite(&mut self, at: usize, source: &Tensor, start: usize, count: usize) {
        fn move_back<T>(items: &mut Vec<T>, at: usize, count: usize) {
            let end = items.len() - count;
            let (kept, appended) = items.split_at_mut(end);
            kept[at..][..count].swap_with_slice(appended);
            items.truncate(end);
        }
        self.copy(source, start, count);
        match &mut self.cells {
            Cells::Whole { width, bytes } => move_back(bytes, at * *width, count * *width),
            Cells::Narrow { codes, .. } => move_back(codes, at, count),
            Cells::Strings(strings) => move_back(strings, at, count),
        }
    }

    /// Appends the first element of `source`, `count` times.
    pub(super) fn repeat(&mut self, source: &Tensor, count: usize) {
        self.copy_every(source, 0, 0, count);
    }
}

/// The scalar that pads a tensor by default: zero, false or the empty string.
pub(super) fn zero(dtype: DType) -> Result<Tensor> {
    ensure!(dtype != DType::F8E8M0, "{dtype} has no zero");
    match dtype.byte_len(1) {
        Some(length) => Tensor::from_bytes(dtype, &[], vec![0; length].into()),
        None if dtype == DType::String => Tensor::from_strings(&[], vec![Bytes::new()]),
        None => Err(unsupported!("cannot move elements of {dtype}")),
    }
}

/// Copies the view of `source` that begins at element `start` and has the given sizes and strides.
pub(super) fn strided(source: &Tensor, start: usize, shape: &[usize], strides: &[isize]) -> Result<Tensor> {
    if element_count(shape)? == 0 {
        return Filler::build(source.dtype(), shape, |_| Ok(()));
    }
    // Axes that continue one another are walked as one, which makes the innermost runs long.
    let mut axes: Vec<(usize, isize)> = Vec::new();
    for (&size, &stride) in shape.iter().zip(strides).filter(|(size, _)| **size != 1) {
        match axes.last_mut() {
            Some(outer) if stride.checked_mul(size as isize) == Some(outer.1) => *outer = (outer.0 * size, stride),
            _ => axes.push((size, stride)),
        }
    }
    let (run, step) = axes.pop().unwrap_or((1, 1));
    if axes.is_empty() && step == 1 && run == source.len() {
        return source.reshape(shape);
    }
    Filler::build(source.dtype(), shape, |out| {
        match axes.split_last() {
            Some((&(rows, 1), outer)) if step > 1 => {
                for_each_offset(outer, start, |offset| out.copy_columns(source, offset, step as usize, rows, run));
            }
            _ => for_each_offset(&axes, start, |offset| out.copy_every(source, offset, step, run)),
        }
        Ok(())
    })
}

/// Visits the offset of each position of the axes, given as sizes and strides, in row-major order.
pub(super) fn for_each_offset(axes: &[(usize, isize)], start: usize, mut visit: impl FnMut(usize)) {
    let mut position = vec![0; axes.len()];
    let mut offset = start as isize;
    for _ in 0..axes.iter().map(|(size, _)| size).product() {
        visit(offset as usize);
        for (index, &(size, stride)) in position.iter_mut().zip(axes).rev() {
            *index += 1;
            if *index < size {
                offset += stride;
                break;
            }
            offset -= stride * (size as isize - 1);
            *index = 0;
        }
    }
}

/// The slices of `source` at `indices` along an axis. The indices must be in range.
pub(in crate::ops) fn take(source: &Tensor, axis: usize, indices: &[usize]) -> Result<Tensor> {
    let (outer, size, inner) = around(source.shape(), axis);
    let mut shape = Shape::from(source.shape());
    shape[axis] = indices.len();
    Filler::build(source.dtype(), &shape, |out| {
        for block in 0..outer {
            indices.iter().for_each(|index| out.copy(source, (block * size + index) * inner, inner));
        }
        Ok(())
    })
}

fn unpack(bytes: &[u8], bits: usize, index: usize) -> u8 {
    let (byte, shift) = (index * bits / 8, index * bits % 8);
    let window = u16::from_le_bytes([bytes[byte], bytes.get(byte + 1).copied().unwrap_or(0)]);
    (window >> shift) as u8 & ((1 << bits) - 1)
}

fn pack(codes: &[u8], bits: usize) -> Vec<u8> {
    let mut bytes = vec![0; (codes.len() * bits).div_ceil(8)];
    for (index, &code) in codes.iter().enumerate() {
        let window = (u16::from(code) << (index * bits % 8)).to_le_bytes();
        bytes[index * bits / 8..].iter_mut().zip(window).for_each(|(byte, part)| *byte |= part);
    }
    bytes
}
