//! QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear.

use super::{from_levels, level_of, levels};
use crate::ops::Fallback::Int;
use crate::ops::Role;
use crate::ops::Trait::{Dequantizes, Quantizes};
use crate::ops::claims::{
    axes::{self, Followed},
    renumber,
};
use crate::ops::compute::support::*;

pub(in crate::ops) const OPS: &[Op] = &[
    Op::new("QuantizeLinear", 10)
        .traits(&[Quantizes])
        .roles(&[Role::Data, Role::Positive])
        .axes(followed)
        .renumber(renumber::quantizer)
        .inputs(2, 3)
        .defaults(&[
            ("axis", Int(1)),
            ("block_size", Int(0)),
            ("output_dtype", Int(0)),
            ("precision", Int(0)),
            ("saturate", Int(1)),
        ])
        .infer(infer_quantize)
        .evaluate(quantize),
    Op::new("DequantizeLinear", 10)
        .traits(&[Dequantizes])
        .roles(&[Role::Data, Role::Positive])
        .axes(followed)
        .renumber(renumber::quantizer)
        .inputs(2, 3)
        .defaults(&[("axis", Int(1)), ("block_size", Int(0)), ("output_dtype", Int(0))])
        .infer(infer_dequantize)
        .evaluate(dequantize),
    Op::new("DynamicQuantizeLinear", 11).traits(&[Quantizes]).infer(infer_dynamic).evaluate(dynamic),
];

fn infer_quantize(call: &Call) -> Result<Vec<Fact>> {
    let dtype = dtype_attribute(call, "output_dtype")?.or(call.optional(2).map_or(Some(DType::U8), |zero| zero.dtype));
    Ok(vec![Fact::new(dtype, call.input(0)?.shape.clone())])
}

fn infer_dequantize(call: &Call) -> Result<Vec<Fact>> {
    let scale = if call.opset < 19 { Some(DType::F32) } else { call.input(1)?.dtype };
    Ok(vec![Fact::new(dtype_attribute(call, "output_dtype")?.or(scale), call.input(0)?.shape.clone())])
}

/// Which elements of a QuantizeLinear or DequantizeLinear share a scale and a zero point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Granularity {
    /// All of them.
    Tensor,
    /// Those at one position of this axis.
    Axis(usize),
    /// Those in one run of `size` positions along an axis, and at one position of every other.
    Blocks { axis: usize, size: usize },
}

impl Granularity {
    /// Fails unless the shapes are known, and fit together.
    pub fn of(call: &Call) -> Result<Granularity> {
        let shape_of =
            |slot| call.input(slot)?.static_shape().ok_or_else(|| unsupported!("input {slot} has no fixed shape"));
        let (shape, scales) = (shape_of(0)?, shape_of(1)?);
        let count = element_count(&scales)?;
        let zeros = call.optional(2).map_or(Ok(count), |_| element_count(&shape_of(2)?))?;
        ensure!(zeros == count, "it has {zeros} zero points for {count} scales");
        if count == 1 || shape.contains(&0) {
            return Ok(Granularity::Tensor);
        }
        let axis = normalize_axis(call.int("axis")?, shape.len())?;
        let block = (call.int("block_size")? != 0).then(|| positive_attribute(call, "block_size")).transpose()?;
        let expected = match block {
            Some(block) => [&shape[..axis], &[shape[axis].div_ceil(block)], &shape[axis + 1..]].concat(),
            None => vec![shape[axis]],
        };
        ensure!(*scales == *expected, "the scales need shape {expected:?}, but have {scales:?}");
        Ok(block.map_or(Granularity::Axis(axis), |size| Granularity::Blocks { axis, size }))
    }

    /// The position of its scale, for each element of a tensor of this shape.
    pub fn parameters(self, shape: &[usize]) -> impl Iterator<Item = usize> {
        let (size, inner) = match self {
            Granularity::Tensor => (1, shape.iter().product()),
            Granularity::Axis(axis) | Granularity::Blocks { axis, .. } => {
                (shape[axis], shape[axis + 1..].iter().product())
            }
        };
        (0..shape.iter().product::<usize>().checked_div(inner).unwrap_or(0)).flat_map(move |row| {
            let (first, step) = match self {
                Granularity::Blocks { size: block, .. } => {
                    ((row / size * size.div_ceil(block) + row % size / block) * inner, 1)
                }
                _ => (row % size, 0),
            };
            (0..inner).map(move |within| first + within * step)
        })
    }
}

/// Maps each element with the scale and the zero point of its tensor, its slice or its block.
fn with_parameters<T: Copy, R>(call: &Call, values: &[T], map: impl Fn(T, f32, i128) -> R) -> Result<Vec<R>> {
    let (granularity, scales) = (Granularity::of(call)?, f32::load(call.tensor(1)?)?);
    let zeros = call.optional_tensor(2)?.map_or_else(|| Ok(vec![0; scales.len()]), levels)?;
    let parameters = granularity.parameters(call.tensor(0)?.shape());
    Ok(values.iter().zip(parameters).map(|(&value, at)| map(value, scales[at], zeros[at])).collect())
}

fn quantize(call: &Call) -> Result<Vec<Tensor>> {
    let (x, (dtype, shape)) = (call.tensor(0)?, call.output_layout(0)?);
    if let Some(precision) = dtype_attribute(call, "precision")?.filter(|&precision| precision != DType::F32) {
        return Err(unsupported!("the evaluator does not divide in {precision}"));
    }
    let levels = with_parameters(call, &floats(x)?, |x, scale, zero| level_of(x as f32 / scale, zero))?;
    Ok(vec![from_levels(dtype, &shape, levels)?])
}

fn dequantize(call: &Call) -> Result<Vec<Tensor>> {
    let (dtype, shape) = call.output_layout(0)?;
    let values = with_parameters(call, &levels(call.tensor(0)?)?, |level, scale, zero| (level - zero) as f32 * scale)?;
    Ok(vec![f32::store(dtype, &shape, values)?])
}

fn infer_dynamic(call: &Call) -> Result<Vec<Fact>> {
    let levels = Fact::new(Some(DType::U8), call.input(0)?.shape.clone());
    Ok(vec![levels, shaped(Some(DType::F32), []), shaped(Some(DType::U8), [])])
}

fn dynamic(call: &Call) -> Result<Vec<Tensor>> {
    let x = call.tensor(0)?;
    let values = x.values::<f32>()?;
    let (least, greatest) = values.iter().fold((0f32, 0f32), |(least, greatest), &x| (least.min(x), greatest.max(x)));
    let scale = if least == greatest { 1.0 } else { (greatest - least) / 255.0 };
    let zero = level_of(-least / scale, 0).clamp(0, 255);
    let levels = values.iter().map(|x| level_of(x / scale, zero)).collect();
    Ok(vec![from_levels(DType::U8, x.shape(), levels)?, Tensor::scalar(scale), Tensor::scalar(zero as u8)])
}

fn followed(call: &Call, shape: &[Dim], axis: usize) -> Option<Followed> {
    if call.optional(1)?.element_count()? == 1 {
        return axes::unless(call.int("block_size").ok()? != 0, axis);
    }
    let scaled = normalize_axis(call.int("axis").ok()?, shape.len()).ok()?;
    axes::unless(call.int("block_size").ok()? != 0 || axis == scaled, axis)
}
