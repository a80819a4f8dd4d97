//! Changes to elementwise operators, products and signal processing.

use super::{Adapter, Draft, drop_saturate, need};
use crate::error::Result;
use crate::tensor::{DType, Tensor};

pub(super) const ADAPTERS: &[Adapter] = &[
    Adapter::new("cast-options", &[("Cast", 19), ("CastLike", 19)]).down(drop_saturate),
    Adapter::new("cast-rounding", &[("Cast", 24), ("CastLike", 24)]).both(cast_rounding),
    Adapter::new("clip-bounds", &[("Clip", 11)]).up(clip_up).down(clip_down),
    Adapter::new("dropout-mask", &[("Dropout", 10)]).both(dropout_mask),
    Adapter::new("dropout-ratio", &[("Dropout", 12)]).up(dropout_up).down(dropout_down),
    Adapter::new("variadic-broadcast", &[("Max", 8), ("Mean", 8), ("Min", 8), ("Sum", 8)]).down(no_broadcast),
    Adapter::new("pow-exponent", &[("Pow", 12)]).down(pow_exponent),
    Adapter::new("mod-floats", &[("Mod", 28)]).down(mod_floats),
    Adapter::new("shift-range", &[("BitShift", 28)]).down(shift_range),
    Adapter::new("gemm-bias", &[("Gemm", 11)]).down(gemm_bias),
    Adapter::new("gemm-rank", &[("Gemm", 29)]).down(gemm_rank),
    Adapter::new("dft-axis", &[("DFT", 20)]).up(dft_up).down(dft_down),
    Adapter::new("hamming-coefficients", &[("HammingWindow", 29)]).up(hamming_up).down(hamming_down),
];

/// The coefficients that were fixed before opset 29. They are not that opset's defaults.
const HAMMING: [(&str, f32); 2] = [("alpha", 25.0 / 46.0), ("beta", 21.0 / 46.0)];

fn cast_rounding(d: &mut Draft) -> Result<()> {
    let to = match d.call.optional(1) {
        Some(like) => like.dtype,
        None => i32::try_from(d.call.int("to")?).ok().map(DType::from_code),
    };
    let differs = matches!(to, Some(DType::F8E4M3Fnuz | DType::F8E5M2Fnuz)) && d.call.flag("saturate")?;
    need!(!differs, "an infinity saturates from opset 24 on, and becomes NaN before");
    d.remove("round_mode");
    Ok(())
}

fn clip_up(d: &mut Draft) -> Result<()> {
    let dtype = d.dtype(0)?;
    for (slot, name) in [(1, "min"), (2, "max")] {
        // An absent bound was the extreme of float, and becomes the extreme of the element type.
        if d.op.attributes.remove(name).is_some() || matches!(dtype, DType::F64 | DType::F16) {
            let bound = d.call.float(name)?;
            d.set_constant(slot, Tensor::from_f64s(dtype, &[], &[bound.into()])?);
        }
    }
    Ok(())
}

fn clip_down(d: &mut Draft) -> Result<()> {
    for (slot, name, sign) in [(1, "min", -1.0), (2, "max", 1.0)] {
        // An absent bound is the extreme of the element type, and would become the extreme of float.
        match d.call.optional(slot).is_none().then(|| d.dtype(0)).transpose()? {
            Some(DType::F64) => d.set(name, sign * f32::INFINITY),
            Some(DType::F16) => d.set(name, sign * half::f16::MAX.to_f32()),
            _ => {}
        }
        d.input_to_float(slot, name)?;
        need!(!d.op.attributes.float(name)?.is_some_and(f32::is_nan), "before opset 11 `{name}` cannot be NaN");
    }
    // Of crossed bounds the upper one wins, which the old version does not allow for.
    let max = d.op.attributes.float("max")?.unwrap_or(f32::MAX);
    if d.op.attributes.float("min")?.unwrap_or(f32::MIN) > max {
        d.set("min", max);
    }
    Ok(())
}

/// The mask changed its type.
fn dropout_mask(d: &mut Draft) -> Result<()> {
    d.keep_outputs(1);
    Ok(())
}

/// Before opset 12, the mask is not defined outside training.
fn dropout_up(d: &mut Draft) -> Result<()> {
    d.keep_outputs(1);
    if let Some(ratio) = d.call.attributes.float("ratio")? {
        d.remove("ratio");
        // Outside training it has no effect, but as an input it is checked.
        if (0.0..1.0).contains(&ratio) {
            d.set_constant(1, Tensor::scalar(ratio));
        }
    }
    Ok(())
}

fn dropout_down(d: &mut Draft) -> Result<()> {
    let trains = d.take_ints(2, "training_mode")?.is_some_and(|mode| mode != [0]);
    need!(!trains, "`training_mode` is new in opset 12");
    d.keep_outputs(1);
    d.remove("seed");
    // Outside training, the ratio has no effect.
    if let Ok(Some(ratio)) = d.take_number(1, "ratio") {
        d.set("ratio", ratio as f32);
    }
    d.inputs.truncate(1);
    Ok(())
}

fn no_broadcast(d: &mut Draft) -> Result<()> {
    let same_shape = |slot| d.shape(slot).is_ok_and(|shape| d.shape(0).is_ok_and(|first| first == shape));
    if (1..d.inputs.len()).all(same_shape) {
        return Ok(());
    }
    need!(d.op.is("Sum"), "it broadcasts only from opset 8");
    let (first, rest) = (d.input(0)?, d.inputs.clone().into_iter().skip(1).flatten());
    let sum = rest.fold(first, |sum, addend| d.node("Add", [sum, addend]));
    d.replace_by(sum)
}

fn pow_exponent(d: &mut Draft) -> Result<()> {
    let base = d.dtype(0)?;
    if base == d.dtype(1)? {
        return Ok(());
    }
    need!(d.call.input(1)?.constant().is_some(), "before opset 12 the exponent must have the base's type");
    let exponent = d.call.tensor(1)?;
    let numbers = exponent.to_f64s()?;
    let converted = Tensor::from_f64s(base, exponent.shape(), &numbers)?;
    need!(converted.to_f64s()? == numbers, "before opset 12 the exponent must be a {base}, which cannot hold it");
    d.set_constant(1, converted);
    Ok(())
}

fn mod_floats(d: &mut Draft) -> Result<()> {
    need!(d.call.flag("fmod")? || d.dtype(0)?.is_integer(), "before opset 28, floats need `fmod`");
    Ok(())
}

/// A shift by the type's width or more gives 0 from opset 28 on, and anything before.
fn shift_range(d: &mut Draft) -> Result<()> {
    let dtype = d.dtype(0)?;
    let bits = dtype.bits().unwrap_or(0) as i64;
    if d.call.input(1)?.ints().is_some_and(|shifts| shifts.iter().all(|shift| (0..bits).contains(shift))) {
        return Ok(());
    }
    let compared = [d.input(1)?, d.constant(Tensor::from_f64s(dtype, &[], &[bits as f64])?)];
    let fits = d.node("Less", compared);
    let factors = [d.emit()[0], Some(d.cast(fits, dtype))];
    let result = d.node("Mul", factors);
    d.replace_by(result)
}

fn gemm_bias(d: &mut Draft) -> Result<()> {
    if d.call.optional(2).is_none() {
        let zero = Tensor::from_f64s(d.dtype(0)?, &[1], &[0.0])?;
        d.set_constant(2, zero);
    }
    Ok(())
}

fn gemm_rank(d: &mut Draft) -> Result<()> {
    need!(d.rank()? == 2, "before opset 29 its first input must be a matrix");
    Ok(())
}

fn dft_up(d: &mut Draft) -> Result<()> {
    let axis = d.call.int("axis")?;
    d.remove("axis");
    d.set_constant(2, Tensor::scalar(axis));
    Ok(())
}

fn dft_down(d: &mut Draft) -> Result<()> {
    let axis = d.take_number(2, "axis")?.map_or(-2, |axis| axis as i64);
    let axis = if axis < 0 { d.axis(axis)? as i64 } else { axis };
    d.set("axis", axis);
    Ok(())
}

fn hamming_up(d: &mut Draft) -> Result<()> {
    HAMMING.into_iter().for_each(|(name, value)| d.set(name, value));
    Ok(())
}

fn hamming_down(d: &mut Draft) -> Result<()> {
    for (name, fixed) in HAMMING {
        need!(d.call.float(name)? == fixed, "before opset 29 `{name}` is always {fixed}");
        d.remove(name);
    }
    Ok(())
}
