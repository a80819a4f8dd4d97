//! Group normalization, rotary embeddings and triangular masks.

use smallvec::smallvec;

use crate::error::{Result, ensure};
use crate::ir::{Operator, ValueId, ValueList};
use crate::ops::compute::support::positive_attribute;
use crate::ops::formula::{Formula, rank_of, static_size};
use crate::ops::{Builder, Call, RotaryEmbedding};
use crate::tensor::{DType, Tensor};

type Operands<'a> = &'a [Option<ValueId>];

/// Keeps a malformed model from asking for a huge constant.
const MAX_GROUPS: usize = 1 << 20;

/// Each group is one instance. The scale and the bias are per group in opset 18, and per channel from 21.
pub(in crate::ops) fn group_normalization(call: &Call, operands: Operands, builder: &mut Builder) -> Result<ValueList> {
    let (mut f, groups) = (Formula::new(call, operands, builder), positive_attribute(call, "num_groups")?);
    ensure!(groups <= MAX_GROUPS, "{groups} groups are too many");
    let (x, scale, bias) = (f.input(0)?, f.input(1)?, f.input(2)?);
    let (grouped, shape) = (f.reshape(x, [0, groups as i64, -1]), f.node("Shape", [x]));
    let epsilon = call.float("epsilon")?;
    if call.opset < 21 {
        let is_double = f.dtype == Some(DType::F64);
        let normalized = normalize_instances(&mut f, [grouped, scale, bias], epsilon, is_double)?;
        return Ok(smallvec![Some(f.node("Reshape", [normalized, shape]))]);
    }

    let given = f.known_dtype()?;
    let wide = if given == DType::F64 { given } else { DType::F32 };
    let convert = |f: &mut Formula, value, to| if given == wide { value } else { f.cast(value, to) };
    let [ones, zeros] = [1.0, 0.0].map(|number| Tensor::from_f64s(wide, &[groups], &vec![number; groups]));
    let inputs = [convert(&mut f, grouped, wide), f.constant(ones?), f.constant(zeros?)];
    let normalized = normalize_instances(&mut f, inputs, epsilon, wide == DType::F64)?;
    let normalized = convert(&mut f, normalized, given);
    let normalized = f.node("Reshape", [normalized, shape]);
    let per_channel: Vec<i64> = (1..rank_of(call, 0)?).map(|axis| if axis == 1 { -1 } else { 1 }).collect();
    let [scale, bias] = [scale, bias].map(|vector| f.reshape(vector, per_channel.clone()));
    let scaled = f.node("Mul", [normalized, scale]);
    Ok(smallvec![Some(f.node("Add", [scaled, bias]))])
}

/// InstanceNormalization of a tensor with three axes. It is spelled out for double, in which ONNX Runtime lacks it.
fn normalize_instances(f: &mut Formula, inputs: [ValueId; 3], epsilon: f32, is_double: bool) -> Result<ValueId> {
    if !is_double {
        return Ok(f.node(Operator::new("InstanceNormalization").with("epsilon", epsilon), inputs));
    }
    let [x, scale, bias] = inputs;
    let mean = f.reduce("ReduceMean", x, [2], true);
    let centred = f.node("Sub", [x, mean]);
    let squares = f.node("Mul", [centred, centred]);
    let variance = f.reduce("ReduceMean", squares, [2], true);
    let padded = f.with_number("Add", variance, epsilon.into())?;
    let deviation = f.node("Sqrt", [padded]);
    let standard = f.node("Div", [centred, deviation]);
    let [scale, bias] = [scale, bias].map(|vector| f.unsqueeze(vector, [1]));
    let scaled = f.node("Mul", [standard, scale]);
    Ok(f.node("Add", [scaled, bias]))
}

pub(in crate::ops) fn rotary_embedding(call: &Call, operands: Operands, builder: &mut Builder) -> Result<ValueList> {
    let (mut f, has_heads) = (Formula::new(call, operands, builder), rank_of(call, 0)? == 4);
    let heads = if has_heads { 1 } else { positive_attribute(call, "num_heads")? };
    let head_size = static_size(call, 0, -1)? / heads;
    let turned = if call.int("rotary_embedding_dim")? != 0 {
        positive_attribute(call, "rotary_embedding_dim")?
    } else {
        head_size
    };
    let view = RotaryEmbedding::checked(call, head_size, turned / 2)?;
    let angles = [f.input(1)?, f.input(2)?].map(|table| {
        let per_token = f.optional(3).map_or(table, |positions| f.node("Gather", [table, positions]));
        f.unsqueeze(per_token, [if has_heads { 1 } else { 2 }])
    });
    view.turn(call, &mut f, angles)
}

/// `Trilu`.
pub(in crate::ops) fn triangle(call: &Call, operands: Operands, builder: &mut Builder) -> Result<ValueList> {
    let mut f = Formula::new(call, operands, builder);
    let x = f.input(0)?;
    let [rows, columns] = [-2, -1].map(|axis| {
        let size = f.size(x, axis);
        f.count_to(size)
    });
    let rows = f.unsqueeze(rows, [1]);
    // Adding the diagonal to the rows instead could overflow.
    let offsets = f.node("Sub", [columns, rows]);
    let diagonal = f.optional(1).unwrap_or_else(|| f.constant(Tensor::scalar(0i64)));
    let is_dropped = f.node(if call.flag("upper")? { "Less" } else { "Greater" }, [offsets, diagonal]);
    if f.dtype == Some(DType::Bool) {
        let is_kept = f.node("Not", [is_dropped]);
        return Ok(smallvec![Some(f.node("And", [is_kept, x]))]);
    }
    let zero = f.number(0.0)?;
    Ok(smallvec![Some(f.node("Where", [is_dropped, zero, x]))])
}
