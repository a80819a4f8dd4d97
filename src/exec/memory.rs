//! The buffers of a session, and the values that pass between stages.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::error::{Error, Result};
use crate::tensor::{DType, Tensor};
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
                self.lent.extend(unfit.filter(|block| !block.can_take(0)));
                self.replacement(bytes)?
            }
        };
        Ok(self.numbered[number].insert(block))
    }

    fn replacement(&mut self, bytes: usize) -> Result<Block> {
        let free = self.lent.iter().enumerate().filter(|(_, block)| block.can_take(bytes));
        if let Some((index, _)) = free.min_by_key(|(_, block)| block.as_ref().len()) {
            return Ok(self.lent.remove(index));
        }
        // What has come back is too small, as when a cache of keys grows with each run.
        self.lent.retain(|block| !block.can_take(0));
        self.lent.drain(..self.lent.len().saturating_sub(MAX_LENT));
        Block::new(bytes)
    }

    pub fn get(&self, number: usize) -> &Block {
        self.numbered[number].as_ref().expect("a step does not read the block that it writes")
    }
}

/// A dense value outside any stage.
#[derive(Clone, Debug)]
pub(super) enum Datum {
    /// It follows from constants and shapes alone, so stages may be specialized to its content.
    Known(Tensor),
    /// Its elements are aligned.
    Tensor(Tensor),
    /// The start of a block.
    Block { dtype: DType, shape: Arc<[usize]>, block: Block },
}

impl Datum {
    /// A value that may differ between runs. It is copied only if its elements are not aligned.
    pub fn varying(tensor: &Tensor) -> Result<Datum> {
        if is_aligned(tensor) {
            return Ok(Datum::Tensor(tensor.clone()));
        }
        Ok(Datum::Block { dtype: tensor.dtype(), shape: tensor.shape().into(), block: aligned_copy(tensor)? })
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

    pub fn bytes(&self) -> &[u8] {
        match self {
            Datum::Known(tensor) | Datum::Tensor(tensor) => tensor.bytes(),
            Datum::Block { dtype, shape, block } => &block.as_ref()[..byte_len(*dtype, shape)],
        }
    }

    /// Shares the elements.
    pub fn to_tensor(&self) -> Tensor {
        match self {
            Datum::Known(tensor) | Datum::Tensor(tensor) => tensor.clone(),
            Datum::Block { dtype, shape, block } => {
                Tensor::from_bytes(*dtype, shape, block.share(0..byte_len(*dtype, shape))).expect("the sizes match")
            }
        }
    }
}

/// The size of a dense value whose elements fill whole bytes, as all in blocks do.
pub(super) fn byte_len(dtype: DType, shape: &[usize]) -> usize {
    shape.iter().product::<usize>().saturating_mul(dtype.size().unwrap_or(0))
}

pub(super) fn is_aligned(tensor: &Tensor) -> bool {
    tensor.dtype().size().is_none_or(|size| tensor.bytes().as_ptr().addr().is_multiple_of(size.min(8)))
}

pub(super) fn aligned_copy(tensor: &Tensor) -> Result<Block> {
    let mut block = Block::new(tensor.byte_len())?;
    block.bytes_mut()[..tensor.byte_len()].copy_from_slice(tensor.bytes());
    Ok(block)
}
