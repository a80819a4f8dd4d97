//! The operators that select, fill in and rescale features.

use super::scores::choice;
use super::{float_list, listed, rows_and_columns, singles, size_list};
use crate::error::{Result, ensure, invalid};
use crate::ops::compute::support::{filled, position_below};
use crate::ops::movement::take;
use crate::ops::{Call, Prepared};
use crate::tensor::{DType, Tensor};

/// Repeats an attribute that has one entry, or one for each feature, along all the elements of `x`.
fn along_features<'a, T>(name: &str, entries: &'a [T], x: &Tensor) -> Result<impl Iterator<Item = &'a T> + use<'a, T>> {
    let (count, features) = (entries.len(), x.shape().last().copied().unwrap_or(1));
    ensure!(count == 1 || count == features, "it has {count} {name} for {features} features");
    Ok(entries.iter().cycle())
}

pub(super) fn extractor(_: &Call) -> Result<Prepared> {
    Prepared::single(|operands| {
        let x = operands.tensor(0)?;
        let x = if x.rank() == 1 { x.reshape(&[1, x.len()])? } else { x.clone() };
        let last = x.rank().checked_sub(1).ok_or_else(|| invalid!("its input has no features"))?;
        let positions = operands.tensor(1)?.to_i64s()?.into_iter().map(|index| position_below(index, x.shape()[last]));
        take(&x, last, &positions.collect::<Result<Vec<_>>>()?)
    })
}

pub(super) fn binarizer(call: &Call) -> Result<Prepared> {
    let threshold = f64::from(call.float("threshold")?);
    Prepared::single(move |operands| {
        let x = operands.tensor(0)?;
        let bits: Vec<f64> = x.to_f64s()?.into_iter().map(|value| f64::from(value > threshold)).collect();
        Tensor::from_f64s(x.dtype(), x.shape(), &bits)
    })
}

/// Each input gives as many columns as `inputdimensions` says, cut short or filled with zeros.
pub(super) fn vectorizer(call: &Call) -> Result<Prepared> {
    let widths = size_list(call, "inputdimensions")?;
    ensure!(widths.len() == call.inputs.len(), "`inputdimensions` must have a size for each input");
    Prepared::single(move |operands| {
        let samples_in = |x: &Tensor| if x.rank() > 1 { x.shape()[0] } else { 1 };
        let (inputs, total) = (operands.tensors()?, widths.iter().sum::<usize>());
        let (rows, mut start) = (samples_in(inputs[0]), 0);
        let mut y = filled(&[rows, total], 0f32)?;
        for (x, &width) in inputs.into_iter().zip(&widths).filter(|&(_, &width)| width > 0) {
            ensure!(samples_in(x) == rows, "its inputs have {rows} and {} samples", samples_in(x));
            let columns = x.len().checked_div(rows).unwrap_or(0);
            for (row, sample) in y.chunks_mut(total).zip(singles(x)?.chunks(columns.max(1))) {
                row[start..][..width.min(columns)].copy_from_slice(&sample[..width.min(columns)]);
            }
            start += width;
        }
        Tensor::new(&[rows, total], y)
    })
}

pub(super) fn imputer(call: &Call) -> Result<Prepared> {
    let fills = listed(call, &["imputed_value_floats", "imputed_value_int64s"])?;
    let (missing_float, missing_int) =
        (f64::from(call.float("replaced_value_float")?), call.int("replaced_value_int64")?);
    Prepared::single(move |operands| {
        let x = operands.tensor(0)?;
        ensure!(
            x.dtype().is_float() == fills.dtype().is_float(),
            "it cannot impute {} into {}",
            fills.dtype(),
            x.dtype()
        );
        if x.dtype() == DType::I64 {
            let (mut values, fills) = (x.to_i64s()?, fills.to_i64s()?);
            let pairs = values.iter_mut().zip(along_features("imputed values", &fills, x)?);
            pairs.filter(|(value, _)| **value == missing_int).for_each(|(value, fill)| *value = *fill);
            return Tensor::new(x.shape(), values);
        }
        let missing = if x.dtype().is_float() { missing_float } else { missing_int as f64 };
        let is_missing = |value: f64| value == missing || (value.is_nan() && missing.is_nan());
        let (mut values, fills) = (x.to_f64s()?, fills.to_f64s()?);
        let pairs = values.iter_mut().zip(along_features("imputed values", &fills, x)?);
        pairs.filter(|(value, _)| is_missing(**value)).for_each(|(value, fill)| *value = *fill);
        Tensor::from_f64s(x.dtype(), x.shape(), &values)
    })
}

pub(super) fn normalizer(call: &Call) -> Result<Prepared> {
    type Norm = fn(&[f64]) -> f64;
    let norms: [(&str, Norm); 3] = [
        ("MAX", |row| row.iter().copied().fold(f64::MIN, f64::max)),
        ("L1", |row| row.iter().map(|x| x.abs()).sum()),
        ("L2", |row| row.iter().map(|x| x * x).sum::<f64>().sqrt()),
    ];
    let norm = choice(call, "norm", &norms)?;
    Prepared::single(move |operands| {
        let x = operands.tensor(0)?;
        let ([_, columns], mut values) = (rows_and_columns(x)?, x.to_f64s()?);
        for row in values.chunks_mut(columns.max(1)) {
            let divisor = norm(row);
            row.iter_mut().filter(|_| divisor != 0.0).for_each(|value| *value /= divisor);
        }
        Tensor::from_f64s(DType::F32, x.shape(), &values)
    })
}

pub(super) fn scaler(call: &Call) -> Result<Prepared> {
    let or_neutral =
        |name, neutral| float_list(call, name).map(|list| if list.is_empty() { vec![neutral] } else { list });
    let (offsets, scales) = (or_neutral("offset", 0.0)?, or_neutral("scale", 1.0)?);
    Prepared::single(move |operands| {
        let x = operands.tensor(0)?;
        let terms = along_features("offsets", &offsets, x)?.zip(along_features("scales", &scales, x)?);
        // A tree may compare the result with a threshold, so it is rounded in the same steps as in ONNX Runtime.
        let y = if x.dtype() == DType::F64 {
            let scale =
                |(x, (&offset, &scale)): (f64, (&f32, &f32))| ((x - f64::from(offset)) * f64::from(scale)) as f32;
            x.to_f64s()?.into_iter().zip(terms).map(scale).collect()
        } else {
            singles(x)?.iter().zip(terms).map(|(x, (offset, scale))| (x - offset) * scale).collect()
        };
        Tensor::new::<f32>(x.shape(), y)
    })
}
