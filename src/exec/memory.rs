//! The buffers of a session, and the values that pass between stages.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::layout::Layout;
use crate::error::{Error, Result};
use crate::tensor::{DType, Shape, Tensor};
use graphwright_kernels::Buffer;

/// How many buffers that callers still hold are remembered, to be used again once they are let go.
const MAX_LENT: usize = 128;

/// Aligned bytes. A tensor may share them; they are written only while nothing does.
#[derive(Clone, Debug)]
pub(super) struct Block(Arc<Buffer>);

impl Block {
    pub fn new(bytes: usize) -> Result<Block> {
        // Whole multiples of 16 bytes, and never none, so that any element type can view them.
        let buffer = Buffer::try_zeroed(bytes.max(1).div_ceil(16) * 4);
        Ok(Block(Arc::new(buffer.ok_or_else(|| Error::Limit(format!("{bytes} bytes do not fit in memory")))?)))
    }

    /// Whether this many bytes can be written to it now.
    pub fn can_take(&self, bytes: usize) -> bool {
        Arc::strong_count(&self.0) == 1 && self.as_ref().len() >= bytes
    }

    /// Panics if the block is shared.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(Arc::get_mut(&mut self.0).expect("a block is not shared while it is written"))
    }

    pub fn share(&self, range: Range<usize>) -> Bytes {
        Bytes::from_owner(self.clone()).slice(range)
    }
}

impl AsRef<[u8]> for Block {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

/// Numbered blocks that grow to the largest need and are kept.
#[derive(Debug, Default)]
pub(super) struct Blocks {
    /// A block is taken out while a step writes to it.
    pub numbered: Vec<Option<Block>>,
    /// Blocks that were still being read when their number was needed again.
    lent: Vec<Block>,
}

impl Blocks {
    /// Makes a block writable and large enough.
    pub fn prepare(&mut self, number: usize, bytes: usize) -> Result<&mut Block> {
        if self.numbered.len() <= number {
            self.numbered.resize(number + 1, None);
        }
        let block = match self.numbered[number].take() {
            Some(block) if block.can_take(bytes) => block,
            unfit => {
                // A need that has grown, as with each token of a decoder, is likely to grow again.
                let has_grown = unfit.as_ref().is_some_and(|block| block.as_ref().len() < bytes);
                self.lent.extend(unfit.filter(|block| !block.can_take(0)));
                self.replacement(bytes, if has_grown { bytes / 8 } else { 0 })?
            }
        };
        Ok(self.numbered[number].insert(block))
    }

    fn replacement(&mut self, bytes: usize, spare: usize) -> Result<Block> {
        let free = self.lent.iter().enumerate().filter(|(_, block)| block.can_take(bytes));
        if let Some((index, _)) = free.min_by_key(|(_, block)| block.as_ref().len()) {
            return Ok(self.lent.remove(index));
        }
        // What has come back is too small, as when a cache of keys grows with each run.
        self.lent.retain(|block| !block.can_take(0));
        self.lent.drain(..self.lent.len().saturating_sub(MAX_LENT));
        Block::new(bytes.saturating_add(spare))
    }

    pub fn get(&self, number: usize) -> &Block {
        self.numbered[number].as_ref().expect("a step does not read the block that it writes")
    }
}

/// A value outside any stage.
#[derive(Clone, Debug)]
pub(super) enum Datum {
    /// It follows from constants and shapes alone, so stages may be specialized to its content.
    Known(Tensor),
    /// Its elements are aligned.
    Tensor(Tensor),
    /// The start of a block. It is dense unless it has room, as only the cache of a decoder does.
    Block { dtype: DType, shape: Arc<[usize]>, block: Block, room: Option<Room> },
}

/// Says that a value is stored as if one axis were longer, so that it can grow without moving.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Room {
    pub axis: usize,
    pub capacity: usize,
}

impl Room {
    /// The layout of a value of this shape when it has filled its room.
    pub fn full(self, shape: &[usize]) -> Layout {
        let mut full = Shape::from(shape);
        full[self.axis] = self.capacity;
        Layout::dense(&full)
    }

    /// The layout of a value of this shape that may have room.
    pub fn layout(room: Option<Room>, shape: &[usize]) -> Layout {
        room.map_or_else(|| Layout::dense(shape), |room| Layout { shape: shape.into(), ..room.full(shape) })
    }
}

/// What is left of a [`Datum::Block`] while a step writes to its block.
pub(super) type Outline = (DType, Arc<[usize]>, Option<Room>);

impl Datum {
    /// A value that may differ between runs. It is copied only if its elements are not aligned.
    pub fn varying(tensor: &Tensor) -> Result<Datum> {
        if is_aligned(tensor) {
            return Ok(Datum::Tensor(tensor.clone()));
        }
        Ok(Datum::Block {
            dtype: tensor.dtype(),
            shape: tensor.shape().into(),
            block: aligned_copy(tensor.bytes())?,
            room: None,
        })
    }

    pub fn dtype(&self) -> DType {
        match self {
            Datum::Known(tensor) | Datum::Tensor(tensor) => tensor.dtype(),
            Datum::Block { dtype, .. } => *dtype,
        }
    }

    pub fn shape(&self) -> &[usize] {
        match self {
            Datum::Known(tensor) | Datum::Tensor(tensor) => tensor.shape(),
            Datum::Block { shape, .. } => shape,
        }
    }

    pub fn room(&self) -> Option<Room> {
        if let Datum::Block { room, .. } = self { *room } else { None }
    }

    /// The elements, and any room between them.
    pub fn bytes(&self) -> &[u8] {
        match self {
            Datum::Known(tensor) | Datum::Tensor(tensor) => tensor.bytes(),
            Datum::Block { block, room: Some(_), .. } => block.as_ref(),
            Datum::Block { dtype, shape, block, .. } => &block.as_ref()[..byte_len(*dtype, shape)],
        }
    }

    /// A part of [`bytes`](Self::bytes) that keeps them alive.
    pub fn share(&self, range: Range<usize>) -> Bytes {
        match self {
            Datum::Known(tensor) | Datum::Tensor(tensor) => tensor.bytes().slice(range),
            Datum::Block { block, .. } => block.share(range),
        }
    }

    /// Shares the elements, unless there is room between them.
    pub fn to_tensor(&self) -> Tensor {
        let bytes = match self {
            Datum::Known(tensor) | Datum::Tensor(tensor) => return tensor.clone(),
            Datum::Block { room: Some(room), .. } => self.runs(room.axis).collect::<Vec<_>>().concat().into(),
            Datum::Block { .. } => self.share(0..self.bytes().len()),
        };
        Tensor::from_bytes(self.dtype(), self.shape(), bytes).expect("the sizes match")
    }

    /// The bytes at each position of the axes before this one, which is the axis of any room.
    fn runs(&self, axis: usize) -> impl Iterator<Item = &[u8]> {
        let (shape, slice) = (self.shape(), byte_len(self.dtype(), &self.shape()[axis + 1..]));
        let stride = self.room().map_or(shape[axis], |room| room.capacity) * slice;
        (0..shape[..axis].iter().product())
            .map(move |outer: usize| &self.bytes()[outer * stride..][..shape[axis] * slice])
    }

    /// A copy with more room. Any room that it has lies along the same axis.
    pub fn with_room(&self, room: Room) -> Result<Datum> {
        let (dtype, full) = (self.dtype(), room.full(self.shape()));
        let (mut block, stride) =
            (Block::new(byte_len(dtype, &full.shape))?, byte_len(dtype, &full.shape[room.axis..]));
        for (outer, run) in self.runs(room.axis).enumerate() {
            block.bytes_mut()[outer * stride..][..run.len()].copy_from_slice(run);
        }
        Ok(Datum::Block { dtype, shape: self.shape().into(), block, room: Some(room) })
    }

    /// A value with room, after a step has filled some of that.
    pub fn grown_to(&self, shape: &Arc<[usize]>) -> Datum {
        let Datum::Block { dtype, block, room, .. } = self else { unreachable!("only a block has room") };
        Datum::Block { dtype: *dtype, shape: Arc::clone(shape), block: block.clone(), room: *room }
    }

    /// The block of a value with room, for a step to write. It is copied if another value holds it too.
    pub fn into_unshared(self) -> Result<(Block, Option<Outline>)> {
        let Datum::Block { dtype, shape, block, room } = self else { unreachable!("only a block has room") };
        Ok((if block.can_take(0) { block } else { aligned_copy(block.as_ref())? }, Some((dtype, shape, room))))
    }
}

/// The size of a dense value whose elements fill whole bytes, as all in blocks do.
pub(super) fn byte_len(dtype: DType, shape: &[usize]) -> usize {
    shape.iter().product::<usize>().saturating_mul(dtype.size().unwrap_or(0))
}

pub(super) fn is_aligned(tensor: &Tensor) -> bool {
    tensor.dtype().size().is_none_or(|size| tensor.bytes().as_ptr().addr().is_multiple_of(size.min(8)))
}

pub(super) fn aligned_copy(bytes: &[u8]) -> Result<Block> {
    let mut block = Block::new(bytes.len())?;
    block.bytes_mut()[..bytes.len()].copy_from_slice(bytes);
    Ok(block)
}
