//! ONNX Runtime's operators on quantized tensors, which it makes from a standard operator between DequantizeLinear
//! and QuantizeLinear. They expand to just that.

use smallvec::smallvec;

use crate::error::{Result, ensure, invalid};
use crate::ir::{Operator, ValueId, ValueList};
use crate::ops::Fallback::{Float, Int};
use crate::ops::Trait::{Convolves, Noisy};
use crate::ops::claims::cost;
use crate::ops::formula::{self, Formula, rank_of};
use crate::ops::nchwc::plain_pool;
use crate::ops::{Builder, Call, Op, normalize_axis};
use crate::tensor::{DType, Tensor};

const fn quantized(name: &'static str, min_inputs: usize, max_inputs: usize) -> Op {
    formula::defined(name).inputs(min_inputs, max_inputs)
}

const CHANNELS_FIRST: &[(&str, crate::ops::Fallback)] = &[("channels_last", Int(0))];

pub(in crate::ops) const OPS: &[Op] = &[
    quantized("com.microsoft.QLinearAdd", 2, 8).expand(binary),
    quantized("com.microsoft.QLinearMul", 2, 8).expand(binary),
    quantized("com.microsoft.QLinearSigmoid", 2, 5).expand(unary),
    quantized("com.microsoft.QLinearLeakyRelu", 2, 5).expand(unary),
    quantized("com.microsoft.QLinearSoftmax", 2, 5).defaults(&[("axis", Int(-1))]).expand(softmax),
    quantized("com.microsoft.QLinearAveragePool", 2, 5)
        .flops(cost::per_operand)
        .defaults(CHANNELS_FIRST)
        .expand(average_pool),
    quantized("com.microsoft.QLinearGlobalAveragePool", 5, 5)
        .flops(cost::per_operand)
        .defaults(CHANNELS_FIRST)
        .expand(average_pool),
    quantized("com.microsoft.QLinearConcat", 5, usize::MAX).expand(concat),
    quantized("com.microsoft.QLinearWhere", 9, 9).expand(select),
    quantized("com.microsoft.QLinearConv", 8, 9)
        .traits(&[Noisy, Convolves])
        .flops(|sizes| sizes.filtering(sizes.written()?, 3))
        .defaults(CHANNELS_FIRST)
        .expand(conv),
    quantized("com.microsoft.NhwcMaxPool", 1, 1).flops(cost::per_operand).expand(max_pool),
    quantized("com.microsoft.QGemm", 6, 9)
        .traits(&[Noisy])
        .flops(cost::product)
        .defaults(&[("alpha", Float(1.0)), ("transA", Int(0)), ("transB", Int(0))])
        .expand(gemm),
];

/// The standard operator behind the call, with all of its attributes but `channels_last`.
fn counterpart(call: &Call, name: &str) -> Operator {
    let mut op = Operator::new(name);
    op.attributes = call.attributes.clone();
    op.attributes.remove("channels_last");
    op
}

fn bare_name(call: &Call) -> &'static str {
    call.op.name.trim_start_matches("com.microsoft.QLinear")
}

/// Reads the tensor, the scale and the zero point that start at a slot.
fn dequantize(f: &mut Formula, slot: usize) -> Result<ValueId> {
    let inputs = [Some(f.input(slot)?), Some(f.input(slot + 1)?), f.optional(slot + 2)];
    Ok(f.node("DequantizeLinear", inputs))
}

/// Writes with the scale and the zero point that start at a slot. Without a zero point, input 0 gives the type.
fn quantize(f: &mut Formula, y: ValueId, slot: usize) -> Result<ValueId> {
    let zero = f.optional(slot + 1).map_or_else(|| f.number(0.0), Ok)?;
    let inputs = [y, f.input(slot)?, zero];
    Ok(f.node("QuantizeLinear", inputs))
}

/// Applies an operator that wants the channels on axis 1 to data that may have them last.
fn channels_first(
    f: &mut Formula,
    x: ValueId,
    rank_if_last: Option<usize>,
    apply: impl FnOnce(&mut Formula, ValueId) -> Result<ValueId>,
) -> Result<ValueList> {
    let Some(rank) = rank_if_last else { return Ok(smallvec![Some(apply(f, x)?)]) };
    ensure!(rank >= 3, "it needs at least 3 axes, not {rank}");
    let (mut there, mut back): (Vec<usize>, Vec<usize>) = ((0..rank).collect(), (0..rank).collect());
    there[1..].rotate_right(1);
    back[1..].rotate_left(1);
    let x = f.transpose(x, &there);
    let y = apply(f, x)?;
    Ok(smallvec![Some(f.transpose(y, &back))])
}

fn rank_if_last(call: &Call, slot: usize) -> Result<Option<usize>> {
    call.flag("channels_last")?.then(|| rank_of(call, slot)).transpose()
}

fn binary(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    let mut f = Formula::new(call, operands, builder);
    let inputs = [dequantize(&mut f, 0)?, dequantize(&mut f, 3)?];
    let y = f.node(bare_name(call), inputs);
    Ok(smallvec![Some(quantize(&mut f, y, 6)?)])
}

fn unary(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    let mut f = Formula::new(call, operands, builder);
    let x = dequantize(&mut f, 0)?;
    let y = f.node(counterpart(call, bare_name(call)), [x]);
    Ok(smallvec![Some(quantize(&mut f, y, 3)?)])
}

/// Its `opset` attribute says whether it spans one axis, or all from that one on as before opset 13.
fn softmax(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    let mut f = Formula::new(call, operands, builder);
    let (x, axis, spans_rest) = (dequantize(&mut f, 0)?, call.int("axis")?, call.int("opset")? < 13);
    let along = |axis: i64| Operator::new("Softmax").with("axis", axis);
    let y = if spans_rest == (f.opset() < 13) {
        f.node(along(axis), [x])
    } else if spans_rest {
        let rows = f.node(Operator::new("Flatten").with("axis", axis), [x]);
        let (normalized, shape) = (f.node(along(1), [rows]), f.node("Shape", [x]));
        f.reshape_exactly(normalized, shape)
    } else {
        let mut swap: Vec<usize> = (0..rank_of(call, 0)?).collect();
        let (axis, last) = (normalize_axis(axis, swap.len())?, swap.len() - 1);
        swap.swap(axis, last);
        let swapped = f.transpose(x, &swap);
        let y = f.node(along(last as i64), [swapped]);
        f.transpose(y, &swap)
    };
    Ok(smallvec![Some(quantize(&mut f, y, 3)?)])
}

fn average_pool(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    let mut f = Formula::new(call, operands, builder);
    let (x, pool) = (f.input(0)?, plain_pool(call, bare_name(call), f.opset())?);
    channels_first(&mut f, x, rank_if_last(call, 0)?, |f, x| {
        let inputs = [Some(x), Some(f.input(1)?), f.optional(2)];
        let x = f.node("DequantizeLinear", inputs);
        let y = f.node(pool, [x]);
        quantize(f, y, 3)
    })
}

fn max_pool(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    let mut f = Formula::new(call, operands, builder);
    let (x, pool) = (f.input(0)?, plain_pool(call, "MaxPool", f.opset())?);
    channels_first(&mut f, x, Some(rank_of(call, 0)?), |f, x| {
        if f.opset() >= 12 {
            return Ok(f.node(pool, [x]));
        }
        // Until then MaxPool takes no integers.
        let (dtype, wide) = (f.known_dtype()?, f.cast(x, DType::F32));
        let y = f.node(pool, [wide]);
        Ok(f.cast(y, dtype))
    })
}

fn conv(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    let mut f = Formula::new(call, operands, builder);
    let x = f.input(0)?;
    channels_first(&mut f, x, rank_if_last(call, 3)?, |f, x| {
        Ok(f.node(counterpart(call, "QLinearConv"), [Some(x)].into_iter().chain(operands[1..].iter().copied())))
    })
}

fn concat(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    let mut f = Formula::new(call, operands, builder);
    let parts = (2..operands.len()).step_by(3).map(|slot| dequantize(&mut f, slot)).collect::<Result<Vec<_>>>()?;
    let y = f.concat(parts, call.int("axis")?);
    Ok(smallvec![Some(quantize(&mut f, y, 0)?)])
}

fn select(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    let mut f = Formula::new(call, operands, builder);
    let inputs = [f.input(0)?, dequantize(&mut f, 1)?, dequantize(&mut f, 4)?];
    let y = f.node("Where", inputs);
    Ok(smallvec![Some(quantize(&mut f, y, 7)?)])
}

/// The inputs are: A and B, each with its scale and zero point, an int32 addend, and the result's scale and zero
/// point. Without those last two the result is float.
fn gemm(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    let mut f = Formula::new(call, operands, builder);
    let mut matrix = |slot: usize, flag: &str| -> Result<ValueId> {
        let x = f.input(slot)?;
        Ok(if call.flag(flag)? { f.transpose(x, &[1, 0]) } else { x })
    };
    let factors = [matrix(0, "transA")?, matrix(3, "transB")?, f.input(2)?, f.input(5)?];
    let products = f.node("MatMulInteger", factors);
    let addend = f.optional(6);
    let sums = f.add_optional(products, addend);

    let scales = [f.input(1)?, f.input(4)?];
    let mut scale = f.node("Mul", scales);
    if call.float("alpha")? != 1.0 {
        let alpha = f.constant(Tensor::scalar(call.float("alpha")?));
        scale = f.node("Mul", [scale, alpha]);
    }
    let sums = f.cast(sums, DType::F32);
    let y = f.node("Mul", [sums, scale]);
    match (f.optional(7), f.optional(8)) {
        (None, None) => Ok(smallvec![Some(y)]),
        (Some(_), Some(_)) => Ok(smallvec![Some(quantize(&mut f, y, 7)?)]),
        _ => Err(invalid!("the result needs both a scale and a zero point, or neither")),
    }
}
