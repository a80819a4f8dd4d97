//! Lays block-quantized weights out in the order in which a product reads them. They keep their 4 or 8 bits.

use bytemuck::cast_slice_mut;

use super::VECTORS;
use crate::Isa;
use crate::buffer::Buffer;
use crate::tiling::TileShape;

/// A K×N matrix whose columns are cut into blocks, each with a scale and a zero point. It is stored by columns.
#[derive(Clone, Copy, Debug)]
pub struct BlockWeights<'a> {
    /// K and N.
    pub shape: [usize; 2],
    /// The weights in a block, which is a multiple of 8.
    pub block: usize,
    /// 4 or 8.
    pub bits: usize,
    /// Unsigned, with the low bits of a byte first. The last block of each column is padded.
    pub levels: &'a [u8],
    pub scales: &'a [f32],
    pub zeros: &'a [f32],
}

/// How zero points are stored. A token's time goes to reading the weights, so each byte counts.
#[derive(Clone, Copy, Debug)]
pub(super) enum Zeros {
    Same(f32),
    Bytes,
    Floats,
}

/// The right operand of a [`BlockGemm`](super::BlockGemm).
#[derive(Debug)]
pub struct PackedBlocks {
    /// Panels of [`VECTORS`] vectors. Each starts with its zero points; then each block has its levels and scales.
    pub(super) words: Buffer,
    pub(super) layout: PanelLayout,
    pub(super) shape: [usize; 2],
    pub(super) isa: Isa,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct PanelLayout {
    /// The columns of a panel.
    pub width: usize,
    pub blocks: usize,
    pub block: usize,
    pub bits: usize,
    pub zeros: Zeros,
}

impl PanelLayout {
    /// The words that hold one column's levels in one block.
    #[inline(always)]
    pub fn steps(&self) -> usize {
        self.block * self.bits / 32
    }

    /// The words before the first block.
    #[inline(always)]
    pub fn head_len(&self) -> usize {
        match self.zeros {
            Zeros::Same(_) => 0,
            Zeros::Bytes => self.blocks.div_ceil(4) * self.width,
            Zeros::Floats => self.blocks * self.width,
        }
    }

    /// The words of a panel.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.head_len() + self.blocks * (self.steps() + 1) * self.width
    }
}

impl PackedBlocks {
    /// `None` if memory runs out. Panics if the sizes do not fit together.
    pub fn new(weights: BlockWeights<'_>, isa: Isa) -> Option<PackedBlocks> {
        let BlockWeights { shape: shape @ [depth, columns], block, bits, levels, scales, zeros } = weights;
        let blocks = depth.div_ceil(block);
        let fits = [scales.len(), zeros.len(), levels.len() * 8 / bits / block] == [columns * blocks; 3];
        assert!(fits && block.is_multiple_of(8) && matches!(bits, 4 | 8), "the weights do not match their shape");
        let storage = match zeros.first() {
            Some(&first) if zeros.iter().all(|&zero| zero == first) => Zeros::Same(first),
            _ if zeros.iter().all(|&zero| f32::from(zero as u8) == zero) => Zeros::Bytes,
            _ => Zeros::Floats,
        };
        let width = VECTORS * TileShape::of_integers(isa).lanes;
        let layout = PanelLayout { width, blocks, block, bits, zeros: storage };
        let (steps, mut words) = (layout.steps(), Buffer::try_zeroed(columns.div_ceil(width) * layout.len())?);
        for (index, levels) in levels.chunks_exact(4 * steps).enumerate() {
            let (column, block) = (index / blocks, index % blocks);
            let (panel, lane) = (&mut words[column / width * layout.len()..], column % width);
            match storage {
                Zeros::Same(_) => {}
                Zeros::Bytes => cast_slice_mut(panel)[block * width + lane] = zeros[index] as u8,
                Zeros::Floats => panel[block * width + lane] = zeros[index],
            }
            let own = cast_slice_mut::<f32, u32>(&mut panel[layout.head_len() + block * (steps + 1) * width + lane..]);
            for (step, &word) in levels.as_chunks::<4>().0.iter().enumerate() {
                let word = u32::from_le_bytes(word);
                own[step * width] = if bits == 4 { spread(word & 0xffff) | spread(word >> 16) << 4 } else { word };
            }
            own[steps * width] = scales[index].to_bits();
        }
        Some(PackedBlocks { words, layout, shape, isa })
    }
}

/// Gives each of four nibbles a byte, so that one mask finds four consecutive levels in a word.
fn spread(nibbles: u32) -> u32 {
    let pairs = (nibbles | nibbles << 8) & 0x00ff_00ff;
    (pairs | pairs << 4) & 0x0f0f_0f0f
}
