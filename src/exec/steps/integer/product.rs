//! Matrix products of 8-bit levels.

use std::sync::Arc;

use super::epilogue::IntegerEpilogue;
use super::*;
use crate::exec::step::{Place, Target};
use crate::exec::steps::product::Factors;
use crate::exec::weights::Prepared;
use crate::ops;
use graphwright_kernels::{IntegerGemm, Left, Levels, PackedLevels};

/// MatMulInteger.
pub(super) fn integer<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let (a, b) = (Quantized::of_inputs(task, lowering, (0, None, 2), 1)?, right(task, lowering, (1, None, 3))?);
    emit(lowering, a, b, IntegerEpilogue::new(task.output(0)?, false))
}

/// QLinearMatMul.
pub(super) fn requantized<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let (a, b) = (Quantized::of_inputs(task, lowering, (0, Some(1), 2), 1)?, right(task, lowering, (3, Some(4), 5))?);
    let mut epilogue = IntegerEpilogue::new(task.output(0)?, false);
    epilogue.requantize_by(task, lowering, 6)?;
    emit(lowering, a, b, epilogue)
}

/// MatMulIntegerToFloat.
pub(super) fn to_float<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let (a, b) = (Quantized::of_inputs(task, lowering, (0, Some(2), 4), 1)?, right(task, lowering, (1, Some(3), 5))?);
    let epilogue = with_bias(task, lowering, 6)?;
    emit(lowering, a, b, epilogue)
}

/// DynamicQuantizeMatMul. The step finds the range of its floats, and quantizes them block by block.
pub(super) fn dynamic<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let a = Quantized { levels: lowering.operand(task.input(0)?.float()?), scales: None, zeros: None };
    let (b, epilogue) = (right(task, lowering, (1, Some(2), 3))?, with_bias(task, lowering, 4)?);
    emit(lowering, a, b, epilogue)
}

/// A MatMul or a Gemm, fused or not, of two results of DequantizeLinear.
pub(super) fn dequantized<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let (left, right) = (task.input(0)?, task.input(1)?);
    let mut a = Quantized::behind(left, lowering, None).filter(|_| left.rank() >= 2 && right.rank() >= 2)?;
    let (mut epilogue, orders);
    if task.node().op.op_type.ends_with("Gemm") {
        let view = ops::Gemm::of(&task.call()).ok().filter(|view| view.beta == 1.0 || task.input(2).is_none())?;
        epilogue = with_bias(task, lowering, 2)?;
        (epilogue.factor, epilogue.activation) = (view.alpha, view.activation);
        orders = [view.trans_a, view.trans_b].map(|transposed| if transposed { vec![1, 0] } else { vec![0, 1] });
    } else {
        let view = ops::FusedMatMul::of(&task.call()).ok()?;
        epilogue = IntegerEpilogue::new(task.output(0)?.float()?, false);
        epilogue.factor = view.alpha;
        orders =
            [view.layouts[0].permutation(left.rank()).to_vec(), view.layouts[1].permutation(right.rank()).to_vec()];
    }
    let mut b = Quantized::behind(right, lowering, orders[1].last().copied())?;
    (a.levels, b.levels) = (a.levels.permuted(&orders[0]), b.levels.permuted(&orders[1]));
    require!(a.levels.shape[left.rank() - 1] <= MAX_DEPTH);
    emit(lowering, a, b, epilogue)
}

/// A right factor, with a scale and a zero point for all its columns or for each.
fn right<'a>(
    task: Task<'a>,
    lowering: &mut Lowering<'a>,
    positions: (usize, Option<usize>, usize),
) -> Option<Quantized> {
    Quantized::of_inputs(task, lowering, positions, *task.input(positions.0)?.shape().last()?)
}

/// The epilogue of a task with a `float` result, and perhaps a bias for the columns at this position.
fn with_bias<'a>(task: Task<'a>, lowering: &mut Lowering<'a>, position: usize) -> Option<IntegerEpilogue<'a>> {
    let mut epilogue = IntegerEpilogue::new(task.output(0)?.float()?, false);
    if let Some(bias) = task.input(position) {
        let is_row = bias.len() == 1
            || (bias.shape().last() == Some(&bias.len()) && epilogue.value.shape().last() == Some(&bias.len()));
        epilogue.bias = Some(lowering.dense(bias.float().filter(|_| is_row)?));
    }
    Some(epilogue)
}

#[expect(clippy::large_enum_variant, reason = "a step holds one")]
enum Right {
    Packed(Arc<Prepared<PackedLevels>>),
    /// Each matrix of the stack is packed into the scratch memory when its turn comes.
    Varying {
        levels: Source,
        zeros: Option<Source>,
        scratch: Target,
    },
}

/// `a` holds floats if it is to be quantized on the way.
fn emit<'a>(lowering: &mut Lowering<'a>, a: Quantized, b: Quantized, mut epilogue: IntegerEpilogue<'a>) -> Option<()> {
    require!(a.levels.rank() >= 1 && b.levels.rank() >= 2);
    let left = if let [len] = *a.levels.shape { a.levels.reshaped(&[1, len])? } else { a.levels.clone() };
    let Factors { a: left, b: right, .. } = Factors::stacked(left, b.levels.clone(), 1.0)?.joined(lowering)?;
    let (axes, isa) = (right.rank() - 2, lowering.settings.isa);
    let (matrices, columns) = (right.shape[..axes].iter().product::<usize>(), right.shape[axes + 1]);
    require!(left.len() / right.shape[axes] * columns == epilogue.value.len());
    let left = if left.is_dense() { left } else { copy(lowering, &left, Layout::dense(&left.shape)) };
    epilogue.column_scales = b.scales.clone();
    epilogue.absorb_followers(lowering);

    let mut step = Step::new("int8 gemm").flops(2 * left.len() * columns);
    let right = match packed(lowering, &Quantized { levels: right.clone(), ..b.clone() }) {
        Some(packed) => {
            step.holds(right.dtype, &right.shape);
            Right::Packed(packed)
        }
        None => {
            let scratch =
                step.write(&lowering.allocate_floats(&[PackedLevels::len([right.shape[axes], columns], isa)]));
            Right::Varying { levels: step.read(&right), zeros: step.read_optional(&b.zeros), scratch }
        }
    };
    let (parameters, left, epilogue) =
        (Parameters::declare(&mut step, &a), step.read(&left), epilogue.declare(&mut step, lowering));
    lowering.emit(step, move |io| {
        let (a, quantization) = match left.dtype {
            DType::F32 => (Left::Floats(io.read_all(&left)), Quantization::covering(io.read_all(&left), isa)),
            _ => (Left::Levels(io.read_all(&left)), parameters.get(io)),
        };
        let (rescaling, mut y) = epilogue.get(io, quantization.scale);
        match &right {
            Right::Packed(packed) => {
                IntegerGemm { a, quantization, b: packed.borrowed(), rescaling }.run(y, io.workspace)
            }
            Right::Varying { levels, zeros, scratch } => {
                let scratch = io.write::<f32>(*scratch);
                for index in 0..matrices {
                    let matrix = matrix(io.read(levels), levels, index, levels.dtype, io.read_optional(zeros));
                    let (b, part) = (PackedLevels::within(&mut *scratch, matrix, isa), [index, matrices]);
                    let gemm =
                        IntegerGemm { a: a.part(part), quantization, b: b.borrowed(), rescaling: rescaling.part(part) };
                    gemm.run(y.part(part), io.workspace);
                }
            }
        }
        Ok(())
    });
    Some(())
}

/// One matrix of a stack that starts at `bytes`.
fn matrix<'a>(bytes: &'a [u8], stack: &Layout, index: usize, dtype: DType, zeros: &'a [u8]) -> Levels<'a> {
    let axes = stack.rank() - 2;
    let [shape, strides] = [&stack.shape, &stack.strides].map(|list| [list[axes], list[axes + 1]]);
    Levels { bytes: &bytes[stack.distance(axes, index)..], shape, strides, signed: dtype == DType::I8, zeros }
}

/// A right factor that is one constant matrix with constant zero points, packed.
pub(in crate::exec::steps) fn packed(lowering: &mut Lowering, b: &Quantized) -> Option<Arc<Prepared<PackedLevels>>> {
    let (Place::Constant(tensor), 2, isa) = (&b.levels.place, b.levels.rank(), lowering.settings.isa) else {
        return None;
    };
    let zeros = match &b.zeros {
        Some(zeros @ Operand { place: Place::Constant(all), .. }) => &all.bytes()[zeros.offset..][..zeros.len()],
        Some(_) => return None,
        None => &[],
    };
    let layout = [&b.levels.shape[..], &b.levels.strides, &[b.levels.offset]].concat();
    let variant: Vec<_> = layout.into_iter().chain(zeros.iter().map(|&zero| zero.into())).collect();
    let pack =
        || PackedLevels::new(matrix(&tensor.bytes()[b.levels.offset..], &b.levels, 0, b.levels.dtype, zeros), isa);
    lowering.weights.prepare(tensor, &variant, pack)
}
