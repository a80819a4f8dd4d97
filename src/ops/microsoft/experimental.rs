//! The operators of ONNX's first years that never became standard, which ONNX Runtime keeps in the default domain.

use smallvec::smallvec;

use super::epilogue::expand_activation;
use crate::error::{Result, invalid, unsupported};
use crate::ir::{ValueId, ValueList};
use crate::ops::Fallback::{Float, Int};
use crate::ops::Trait::{Compares, Exact, Normalizes};
use crate::ops::formula::{Formula, defined};
use crate::ops::{Builder, Call, Op, fused_activation};
use crate::tensor::Tensor;

pub(in crate::ops) const OPS: &[Op] = &[
    defined("Affine").defaults(&[("alpha", Float(1.0)), ("beta", Float(0.0))]).expand(affine),
    defined("Scale").defaults(&[("scale", Float(1.0))]).expand(scale),
    defined("ImageScaler").defaults(&[("scale", Float(1.0))]).expand(scale),
    defined("ScaledTanh").expand(activation),
    defined("ParametricSoftplus").expand(activation),
    defined("Crop").expand(crop),
    defined("DynamicSlice").inputs(3, 4).expand(dynamic_slice),
    defined("MemcpyFromHost").expand(copy),
    defined("MemcpyToHost").expand(copy),
    // The standard's entries take over from opsets 10 and 9.
    defined("ThresholdedRelu").traits(&[Exact, Compares]).defaults(&[("alpha", Float(1.0))]).expand(activation),
    defined("MeanVarianceNormalization")
        .traits(&[Normalizes])
        .defaults(&[("across_channels", Int(0)), ("normalize_variance", Int(1))])
        .expand(standardize),
];

fn affine(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    let mut f = Formula::new(call, operands, builder);
    let scaled = f.with_number("Mul", f.input(0)?, call.float("alpha")?.into())?;
    Ok(smallvec![Some(f.with_number("Add", scaled, call.float("beta")?.into())?)])
}

fn scale(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    let mut f = Formula::new(call, operands, builder);
    let scaled = f.with_number("Mul", f.input(0)?, call.float("scale")?.into())?;
    let bias: Vec<f64> = call.attributes.floats("bias")?.unwrap_or_default().iter().map(|&b| b.into()).collect();
    let bias = (!bias.is_empty()).then(|| Tensor::from_f64s(f.known_dtype()?, &[bias.len(), 1, 1], &bias));
    let bias = bias.transpose()?.map(|bias| f.constant(bias));
    Ok(smallvec![Some(f.add_optional(scaled, bias))])
}

fn activation(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    let parameters: Vec<f32> = ["alpha", "beta"].iter().map_while(|name| call.float(name).ok()).collect();
    let x = Formula::new(call, operands, builder).input(0)?;
    Ok(smallvec![Some(expand_activation(call, builder, fused_activation(call.op.name, &parameters)?, x)?)])
}

fn crop(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    let mut f = Formula::new(call, operands, builder);
    let border = call.attributes.ints("border")?.filter(|border| border.iter().all(|&size| size >= 0));
    let Some(&[left, top, right, bottom]) = border else {
        return Err(invalid!("attribute `border` must have 4 sizes"));
    };
    let ends = match call.attributes.ints("scale")? {
        Some(&[height, width]) if height >= 0 && width >= 0 => [top.saturating_add(height), left.saturating_add(width)],
        None | Some([]) => [bottom, right].map(|border| if border == 0 { i64::MAX } else { -border }),
        Some(_) => return Err(invalid!("attribute `scale` must have 2 sizes")),
    };
    let x = f.input(0)?;
    Ok(smallvec![Some(f.slice(x, &[[2, top, ends[0]], [3, left, ends[1]]]))])
}

fn dynamic_slice(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    if builder.opset() >= 10 {
        return Ok(smallvec![Some(builder.node("Slice", operands.iter().copied()))]);
    }
    let list =
        |slot: usize| call.input(slot)?.ints().ok_or_else(|| unsupported!("before opset 10, bounds must be constants"));
    let (starts, ends) = (list(1)?, list(2)?);
    let axes = if call.optional(3).is_some() { list(3)? } else { (0..starts.len() as i64).collect() };
    let ranges: Vec<_> = axes.iter().zip(starts).zip(ends).map(|((&axis, start), end)| [axis, start, end]).collect();
    let x = Formula::new(call, operands, builder).input(0)?;
    Ok(smallvec![Some(builder.slice(x, &ranges))])
}

fn copy(_: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    Ok(smallvec![Some(builder.node("Identity", operands.iter().copied()))])
}

fn standardize(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    let mut f = Formula::new(call, operands, builder);
    let (x, axes) = (f.input(0)?, if call.flag("across_channels")? { vec![0, 1, 2, 3] } else { vec![0, 2, 3] });
    let mean = f.reduce("ReduceMean", x, axes.clone(), true);
    let centered = f.node("Sub", [x, mean]);
    if !call.flag("normalize_variance")? {
        return Ok(smallvec![Some(centered)]);
    }
    let squares = f.node("Mul", [centered, centered]);
    let variance = f.reduce("ReduceMean", squares, axes, true);
    let deviation = f.node("Sqrt", [variance]);
    Ok(smallvec![Some(f.node("Div", [centered, deviation]))])
}
