//! ONNX Runtime's operators on blocked data.
//!
//! A blocked tensor declares the shape `[N, C, H, W]`, with `C` padded to a multiple of the block size `B`, but lies
//! in memory as `[N, C/B, H, W, B]`. Nothing in its type says so, and ONNX Runtime takes `B` from the CPU. Our nodes
//! record it in an attribute; a node without one is read as ONNX Runtime would read it here.
//!
//! Each operator is evaluated by unpacking its operands, applying its plain counterpart, and packing the result.

mod blocks;
mod views;

pub(crate) use blocks::{Block, FAINT_WEIGHT, fit_axis};
pub(crate) use views::{BlockedConv, ConvKind, Reorder, Upsample, block_of, plain_pool};

use super::Fallback::{Int, String as Text};
use super::compute::spatial::conv::{CONV_DEFAULTS, conv_shape};
use super::compute::support::{dims_of, shaped};
use super::{Call, Fact, Op, Symbols, lookup, transpose};
use crate::dim::Dim;
use crate::error::{Result, ensure, unsupported};
use crate::ir::Operator;
use crate::ops::Trait::{Convolves, Exact, Noisy, Reduces};
use crate::ops::claims::cost;
use crate::tensor::{DType, Tensor};

pub(crate) const REORDER_INPUT: &str = "com.microsoft.nchwc.ReorderInput";
pub(crate) const REORDER_OUTPUT: &str = "com.microsoft.nchwc.ReorderOutput";
pub(crate) const CONV: &str = "com.microsoft.nchwc.Conv";
pub(crate) const UPSAMPLE: &str = "com.microsoft.nchwc.Upsample";

/// The permutations between `[N, C, H, W]` and `[N, H, W, C]`.
pub(crate) const TO_CHANNELS_LAST: [usize; 4] = [0, 2, 3, 1];
pub(crate) const TO_CHANNELS_FIRST: [usize; 4] = [0, 3, 1, 2];

/// The opset whose operators serve as plain counterparts in evaluation.
const PLAIN_OPSET: i64 = 19;

const fn blocked(name: &'static str) -> Op {
    Op::new(name, 1).nonstandard()
}

const fn pool(name: &'static str) -> Op {
    blocked(name).flops(cost::per_operand).infer(infer_pool).evaluate(evaluate_pool)
}

pub(super) const OPS: &[Op] = &[
    blocked(REORDER_INPUT)
        .flops(|_| Some(0.0))
        .defaults(&[("channels_last", Int(0))])
        .infer(infer_input)
        .evaluate(reorder_input),
    blocked(REORDER_OUTPUT)
        .flops(|_| Some(0.0))
        .defaults(&[("channels_last", Int(0))])
        .infer(infer_output)
        .evaluate(reorder_output),
    blocked(CONV)
        .traits(&[Noisy, Convolves])
        .flops(cost::convolution)
        .inputs(2, 4)
        .defaults(CONV_DEFAULTS)
        .infer(infer_conv)
        .evaluate(conv),
    pool("com.microsoft.nchwc.MaxPool").traits(&[Exact]),
    pool("com.microsoft.nchwc.AveragePool").traits(&[Noisy]),
    pool("com.microsoft.nchwc.GlobalMaxPool").traits(&[Exact, Reduces]),
    pool("com.microsoft.nchwc.GlobalAveragePool").traits(&[Noisy, Reduces]),
    blocked(UPSAMPLE)
        .defaults(&[("coordinate_transformation_mode", Text("asymmetric")), ("mode", Text("nearest"))])
        .infer(infer_upsample)
        .evaluate(upsample),
];

fn float(shape: impl IntoIterator<Item = Dim>) -> Result<Vec<Fact>> {
    Ok(vec![shaped(Some(DType::F32), shape)])
}

fn infer_input(call: &Call) -> Result<Vec<Fact>> {
    let mut shape = dims_of::<4>(call, 0)?;
    if Reorder::of(call)?.channels_last {
        shape[1..].rotate_right(1);
    }
    let padded = block_of(call).ok().zip(shape[1].as_usize()).map(|(block, channels)| block.round_up(channels));
    shape[1] = padded.map_or_else(|| call.fresh(), Dim::from);
    float(shape)
}

fn infer_output(call: &Call) -> Result<Vec<Fact>> {
    let mut shape = dims_of::<4>(call, 0)?;
    shape[1] = Reorder::channels(call)?.into();
    if Reorder::of(call)?.channels_last {
        shape[1..].rotate_left(1);
    }
    float(shape)
}

fn infer_conv(call: &Call) -> Result<Vec<Fact>> {
    Ok(vec![Fact::new(Some(DType::F32), conv_shape(call, 1)?)])
}

fn infer_pool(call: &Call) -> Result<Vec<Fact>> {
    if call.op.name.contains("Global") {
        let [batch, channels, ..] = dims_of::<4>(call, 0)?;
        return float([batch, channels, Dim::ONE, Dim::ONE]);
    }
    let op = plain_pool(call, call.op.name, PLAIN_OPSET)?;
    let mut plain = call.clone();
    plain.op = lookup(&op, PLAIN_OPSET).ok_or_else(|| unsupported!("{op} is unknown"))?;
    plain.infer()
}

fn infer_upsample(call: &Call) -> Result<Vec<Fact>> {
    let ([batch, channels, height, width], [down, across]) = (dims_of(call, 0)?, Upsample::of(call)?.scales);
    float([batch, channels, height * Dim::from(down), width * Dim::from(across)])
}

fn reorder_input(call: &Call) -> Result<Vec<Tensor>> {
    let (block, mut x) = (block_of(call)?, call.tensor(0)?.clone());
    ensure!(x.rank() == 4, "it needs 4 axes, not {}", x.rank());
    if Reorder::of(call)?.channels_last {
        x = transpose(&x, &TO_CHANNELS_FIRST)?;
    }
    Ok(vec![block.pack(&fit_axis(&x, 1, block.round_up(x.shape()[1]))?)?])
}

fn reorder_output(call: &Call) -> Result<Vec<Tensor>> {
    let (block, channels) = (block_of(call)?, Reorder::channels(call)?);
    let x = block.unpack(call.tensor(0)?)?;
    let fits = block.round_up(channels) == x.shape()[1];
    ensure!(fits, "blocks of {} do not pad {channels} channels to {}", block.size(), x.shape()[1]);
    let y = fit_axis(&x, 1, channels)?;
    Ok(vec![if Reorder::of(call)?.channels_last { transpose(&y, &TO_CHANNELS_LAST)? } else { y }])
}

fn conv(call: &Call) -> Result<Vec<Tensor>> {
    let (block, kind) = (block_of(call)?, BlockedConv::of(call)?.kind);
    let x = if kind == ConvKind::PlainInput { call.tensor(0)?.clone() } else { block.unpack(call.tensor(0)?)? };
    let residual = call.optional_tensor(3)?.map(|residual| block.unpack(residual)).transpose()?;
    let operands = [Some(x), Some(block.unpack_weights(call.tensor(1)?)?), call.optional_tensor(2)?.cloned(), residual];
    evaluate_plain(block, &BlockedConv::plain(call), 1, operands)
}

fn evaluate_pool(call: &Call) -> Result<Vec<Tensor>> {
    let block = block_of(call)?;
    evaluate_plain(
        block,
        &plain_pool(call, call.op.name, PLAIN_OPSET)?,
        PLAIN_OPSET,
        [Some(block.unpack(call.tensor(0)?)?)],
    )
}

fn upsample(call: &Call) -> Result<Vec<Tensor>> {
    let block = block_of(call)?;
    let (resize, parameters) = Upsample::of(call)?.plain(PLAIN_OPSET)?;
    let operands = [Some(block.unpack(call.tensor(0)?)?)].into_iter().chain(parameters);
    evaluate_plain(block, &resize, PLAIN_OPSET, operands)
}

fn evaluate_plain(
    block: Block,
    op: &Operator,
    version: i64,
    operands: impl IntoIterator<Item = Option<Tensor>>,
) -> Result<Vec<Tensor>> {
    let facts: Vec<Option<Fact>> = operands.into_iter().map(|operand| operand.map(Fact::from)).collect();
    let symbols = Symbols::default();
    let call = Call::new(op, version, facts.iter().map(Option::as_ref), 1, &symbols);
    call.ok_or_else(|| unsupported!("{op} is unknown"))?.evaluate()?.iter().map(|y| block.pack(y)).collect()
}
