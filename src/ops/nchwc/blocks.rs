//! The blocked layout itself: its block size, and the order of activations and weights in memory.

use crate::error::{Result, ensure, invalid};
use crate::ir::Attributes;
use crate::ops::transpose;
use crate::tensor::{Shape, Tensor, element_count};

/// The weight with which a Conv reads a lane of padding: too small to change a finite sum, and yet not 0.
pub(crate) const FAINT_WEIGHT: f32 = 1e-24;

/// The number of channels that lie side by side in memory: one vector register of floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Block(usize);

impl Block {
    /// The block of an x86-64 CPU without AVX-512.
    pub const NARROW: Block = Block(8);
    /// The block of an x86-64 CPU with AVX-512.
    pub const WIDE: Block = Block(16);

    /// Records a node's block size. ONNX lets any node carry attributes that start with two underscores.
    pub const ATTRIBUTE: &str = "__block_size";

    /// `ReorderInput` takes only multiples of this many channels.
    pub const REORDER_STEP: usize = 4;

    pub fn new(size: usize) -> Result<Block> {
        ensure!(matches!(size, 8 | 16), "the block size must be 8 (AVX2) or 16 (AVX-512), not {size}");
        Ok(Block(size))
    }

    /// The block that ONNX Runtime uses here. Its usual builds have the kernels on x86-64 only.
    pub fn of_host() -> Option<Block> {
        #[cfg(target_arch = "x86_64")]
        return Some(if is_x86_feature_detected!("avx512f") { Block::WIDE } else { Block::NARROW });
        #[cfg(not(target_arch = "x86_64"))]
        None
    }

    /// The block that a node records, if it does.
    pub fn recorded(attributes: &Attributes) -> Result<Option<Block>> {
        attributes.int(Block::ATTRIBUTE)?.map(|size| Block::new(usize::try_from(size).unwrap_or(0))).transpose()
    }

    pub fn size(self) -> usize {
        self.0
    }

    /// The kind of CPU on which ONNX Runtime uses this block.
    pub fn cpu(self) -> &'static str {
        if self == Block::WIDE { "an x86-64 CPU with AVX-512" } else { "an x86-64 CPU without AVX-512" }
    }

    /// Whether the channels fill whole blocks, so that no lane is padding.
    pub fn divides(self, channels: usize) -> bool {
        channels.is_multiple_of(self.0)
    }

    /// The channels, and the padding that fills their last block.
    pub fn round_up(self, channels: usize) -> usize {
        channels.next_multiple_of(self.0)
    }

    /// From `[N, C, H, W]` to memory order `[N, C/B, H, W, B]`. The declared shape stays.
    pub fn pack(self, x: &Tensor) -> Result<Tensor> {
        let [batch, blocks, area] = self.split(x)?;
        rearrange(x, &[batch * blocks, self.0, area], &[0, 2, 1])
    }

    /// Undoes [`Block::pack`].
    pub fn unpack(self, x: &Tensor) -> Result<Tensor> {
        let [batch, blocks, area] = self.split(x)?;
        rearrange(x, &[batch * blocks, area, self.0], &[0, 2, 1])
    }

    /// From `[O, I, H, W]` to `[O/B, I/B, H, W, input lane, output lane]`, or to `[O/B, I, H, W, output lane]`
    /// where a group has less than a block of inputs. The declared shape stays.
    pub fn pack_weights(self, w: &Tensor) -> Result<Tensor> {
        let [outer, inner, lanes, taps] = self.split_weights(w)?;
        rearrange(w, &[outer, self.0, inner, lanes, taps], &[0, 2, 4, 3, 1])
    }

    /// Undoes [`Block::pack_weights`].
    pub fn unpack_weights(self, w: &Tensor) -> Result<Tensor> {
        let [outer, inner, lanes, taps] = self.split_weights(w)?;
        rearrange(w, &[outer, inner, taps, lanes, self.0], &[0, 4, 1, 3, 2])
    }

    /// The number of blocks that the channels fill.
    pub(super) fn count(self, channels: usize) -> Result<usize> {
        ensure!(self.divides(channels), "{channels} channels do not fill blocks of {}", self.0);
        Ok(channels / self.0)
    }

    fn split(self, x: &Tensor) -> Result<[usize; 3]> {
        let [batch, channels, height, width] = four_sizes(x)?;
        Ok([batch, self.count(channels)?, height * width])
    }

    fn split_weights(self, w: &Tensor) -> Result<[usize; 4]> {
        let [outputs, inputs, height, width] = four_sizes(w)?;
        let (inner, lanes) = if inputs < self.0 { (inputs, 1) } else { (self.count(inputs)?, self.0) };
        Ok([self.count(outputs)?, inner, lanes, height * width])
    }
}

fn four_sizes(x: &Tensor) -> Result<[usize; 4]> {
    x.shape().try_into().map_err(|_| invalid!("the blocked layout needs 4 axes, not {}", x.rank()))
}

fn rearrange(x: &Tensor, parts: &[usize], order: &[usize]) -> Result<Tensor> {
    transpose(&x.reshape(parts)?, order)?.reshape(x.shape())
}

/// Cuts an axis of a float tensor to `size`, or extends it with zeros.
pub(crate) fn fit_axis(x: &Tensor, axis: usize, size: usize) -> Result<Tensor> {
    let old = *x.shape().get(axis).ok_or_else(|| invalid!("shape {:?} has no axis {axis}", x.shape()))?;
    if old == size {
        return Ok(x.clone());
    }
    let mut shape = Shape::from(x.shape());
    shape[axis] = size;
    let inner: usize = shape[axis + 1..].iter().product();
    let (mut fitted, kept) = (vec![0f32; element_count(&shape)?], old.min(size) * inner);
    if kept > 0 {
        for (to, from) in fitted.chunks_mut(size * inner).zip(x.values::<f32>()?.chunks(old * inner)) {
            to[..kept].copy_from_slice(&from[..kept]);
        }
    }
    Tensor::new(&shape, fitted)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counting(shape: &[usize]) -> Tensor {
        Tensor::new(shape, (0..shape.iter().product::<usize>()).map(|i| i as f32).collect()).unwrap()
    }

    #[test]
    fn a_block_of_channels_is_innermost() {
        let x = counting(&[1, 16, 1, 2]);
        let packed = Block::NARROW.pack(&x).unwrap();
        assert_eq!(packed.values::<f32>().unwrap()[..10], [0., 2., 4., 6., 8., 10., 12., 14., 1., 3.]);
        assert_eq!(Block::NARROW.unpack(&packed).unwrap(), x);
    }

    #[test]
    fn weights_have_the_output_lane_innermost_and_then_the_input_lane() {
        for (inputs, ninth) in [(16, 2.0), (3, 1.0)] {
            let w = counting(&[16, inputs, 1, 2]);
            let packed = Block::NARROW.pack_weights(&w).unwrap();
            let values = packed.values::<f32>().unwrap();
            assert_eq!([values[1], values[8]], [2.0 * inputs as f32, ninth]);
            assert_eq!(Block::NARROW.unpack_weights(&packed).unwrap(), w);
        }
    }

    #[test]
    fn partial_blocks_are_refused() {
        assert!(Block::WIDE.pack(&counting(&[1, 8, 1, 1])).is_err());
        assert!(Block::NARROW.unpack_weights(&counting(&[8, 12, 1, 1])).is_err());
    }

    #[test]
    fn an_axis_is_padded_with_zeros_and_cut_back() {
        let x = counting(&[2, 1, 2]);
        let padded = fit_axis(&x, 1, 2).unwrap();
        assert_eq!(*padded.values::<f32>().unwrap(), [0., 1., 0., 0., 2., 3., 0., 0.]);
        assert_eq!(fit_axis(&padded, 1, 1).unwrap(), x);
    }
}
