//! Weights with a scale for each block, which stay packed in memory.

use std::sync::Arc;

use super::*;
use crate::exec::quantized::single_precision;
use crate::exec::steps::epilogue::EpilogueMatcher;
use crate::exec::weights::Prepared;
use crate::ops::{BlockTable, Codes, Granularity};
use graphwright_kernels::{BlockGemm, BlockWeights, PackedBlocks};

/// The `accuracy_level` of a MatMulNBits that allows its left factor to be rounded to 8 bits.
const ROUNDING_LEVEL: i64 = 4;
/// The sum of a longer block would no longer be exact as a float.
const MAX_ROUNDED_BLOCK: usize = 512;

/// MatMulNBits.
pub(super) fn packed<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let call = task.call();
    let size = |name| usize::try_from(call.int(name).ok()?).ok().filter(|&size| size > 0);
    let (shape @ [depth, columns], bits, block) = ([size("K")?, size("N")?], size("bits")?, size("block_size")?);
    require!(
        task.input(4).is_none()
            && !call.flag("weight_prepacked").ok()?
            && matches!(bits, 2 | 4 | 8)
            && block.is_multiple_of(8)
    );
    let (levels, scales, blocks) = (task.input(1)?.constant()?, task.input(2)?.constant()?, depth.div_ceil(block));
    let zeros = if let Some(zeros) = task.input(3) { Some(zeros.constant()?) } else { None };
    let count = columns.checked_mul(blocks).filter(|&count| count == scales.len())?;
    require!(levels.dtype() == DType::U8 && Some(levels.len()) == count.checked_mul(block / 8 * bits));

    let isa = lowering.settings.isa;
    let pack = || {
        let zeros = match zeros {
            None => vec![(1 << (bits - 1)) as f32; count],
            Some(zeros) if zeros.dtype() == DType::U8 => {
                // Each column starts a new byte.
                let (codes, stride) = (Codes::packed(zeros, bits), blocks.next_multiple_of(8 / bits));
                require!(zeros.len() * (8 / bits) == columns * stride);
                (0..count).map(|index| codes.get(index / blocks * stride + index % blocks) as f32).collect()
            }
            Some(zeros) => single_precision(zeros).filter(|zeros| zeros.len() == count)?,
        };
        let codes = Codes::packed(levels, bits);
        let widened = (bits == 2).then(|| bytes_of(count * block, 4, |index| codes.get(index)));
        let (levels, scales) = (widened.as_deref().unwrap_or(levels.bytes()), &single_precision(scales)?);
        PackedBlocks::new(BlockWeights { shape, block, bits: bits.max(4), levels, scales, zeros: &zeros }, isa)
    };
    let weights =
        lowering.weights.prepare_from((levels, &[Some(scales), zeros]), &[depth, columns, bits, block], pack)?;
    let rounds = call.attributes.int("accuracy_level").ok()? == Some(ROUNDING_LEVEL) && block <= MAX_ROUNDED_BLOCK;
    emit(task, lowering, (weights, shape, bits), task.input(5), rounds)
}

/// A MatMul with weights that a DequantizeLinear scales in blocks along the depth.
pub(super) fn dequantized<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let source = task.input(1)?.quantized().filter(|_| lowering.settings.fuse)?;
    let (&[depth, columns], Granularity::Blocks { axis: 0, size: block }) = (source.levels.shape(), source.granularity)
    else {
        return None;
    };
    require!(block.is_multiple_of(8) && block <= depth.next_multiple_of(MAX_ROUNDED_BLOCK));
    let (blocks, bits, isa) = (depth.div_ceil(block), source.codes.bits.max(4), lowering.settings.isa);
    let pack = || {
        // Signed levels and their zero points move up together.
        let (lift, padded) = (if source.codes.signed { 1 << (source.codes.bits - 1) } else { 0 }, blocks * block);
        let level = |index: usize| source.codes.get((index % padded).min(depth - 1) * columns + index / padded) + lift;
        let (stored, zero) = (source.scales.values::<f32>().ok()?, source.zero_points());
        let by_column = || (0..columns * blocks).map(|index| index % blocks * columns + index / blocks);
        let (scales, zeros): (Vec<_>, Vec<_>) = by_column().map(|at| (stored[at], (zero(at) + lift) as f32)).unzip();
        let levels = &bytes_of(columns * padded, bits, level);
        PackedBlocks::new(
            BlockWeights { shape: [depth, columns], block, bits, levels, scales: &scales, zeros: &zeros },
            isa,
        )
    };
    let sources = (&source.levels, &[Some(&source.scales), source.zeros.as_ref()][..]);
    let weights = lowering.weights.prepare_from(sources, &[depth, columns, block], pack)?;
    emit(task, lowering, (weights, [depth, columns], bits), None, false)
}

/// Packs unsigned levels of 4 or 8 bits.
fn bytes_of(count: usize, bits: usize, level: impl Fn(usize) -> i32) -> Vec<u8> {
    match bits {
        4 => (0..count / 2).map(|pair| (level(2 * pair) | level(2 * pair + 1) << 4) as u8).collect(),
        _ => (0..count).map(|index| level(index) as u8).collect(),
    }
}

fn emit<'a>(
    task: Task<'a>,
    lowering: &mut Lowering<'a>,
    (weights, shape @ [depth, columns], bits): (Arc<Prepared<PackedBlocks>>, [usize; 2], usize),
    bias: Option<Value<'a>>,
    rounds: bool,
) -> Option<()> {
    let (a, y) = (task.input(0)?.float()?, task.output(0)?.float()?);
    require!(
        a.shape().last() == Some(&depth) && bias.is_none_or(|bias| bias.float().is_some() && bias.shape() == [columns])
    );
    let mut step =
        Step::new(if bits == 8 { "8-bit block gemm" } else { "4-bit block gemm" }).flops(2 * y.len() * depth);
    step.holds(if bits == 8 { DType::U8 } else { DType::U4 }, &shape);
    let (a, mut matcher) = (step.read(&lowering.dense(a)), EpilogueMatcher::new(y).across_reshapes());
    let addends = [bias.or_else(|| matcher.bias(lowering, columns)), matcher.residual(lowering)];
    let [bias, residual] = addends.map(|addend| addend.map(|addend| step.read(&lowering.dense(addend))));
    let activation = matcher.activation(lowering);
    let y = step.write(&lowering.output(matcher.value));
    lowering.emit(step, move |io| {
        let (bias, residual) = (io.read_optional(&bias), io.read_optional(&residual));
        BlockGemm { a: io.read_all(&a), b: &weights, rounds, bias, residual, activation }
            .run(io.write(y), io.workspace);
        Ok(())
    });
    Some(())
}

/// GatherBlockQuantized, which reads its table where it lies.
pub(super) fn gather<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let (table, y) = (BlockTable::of(&task.call()).ok()?, task.output(0)?.float()?);
    let indices = task.input(1).filter(|indices| matches!(indices.dtype(), DType::I64 | DType::I32))?;
    let mut step = Step::new("block gather");
    step.holds(task.input(0)?.dtype(), task.input(0)?.shape());
    let (indices, y) = (step.read(&lowering.dense(indices)), step.write(&lowering.output(y)));
    lowering.emit(step, move |io| table.gather(io.read_indices(&indices), io.write(y)));
    Some(())
}
