//! Whether two results differ by more than their pass may change them.

use crate::ops::Fact;
use crate::prove::precision::is_same_number;
use crate::tensor::{DType, Tensor};

/// How many times the observed effect of rounding a difference may be.
const NOISE_FACTOR: f64 = 4.0;

/// How far the elements of a result may move.
#[derive(Clone, Copy)]
pub(super) enum Leeway<'a> {
    /// Not by a bit.
    None,
    /// Floats by rounding, and each element by its `noise` if that has been measured.
    Rounding { noise: &'a [f64] },
    /// By one step, as when a quantized result lay on a tie.
    Step,
}

/// How `after` differs from `before`, as far as both are known.
pub(super) fn difference(before: &Fact, after: &Fact, leeway: Leeway) -> Option<String> {
    let layouts = [before, after].map(|fact| fact.dtype.zip(fact.static_shape()));
    if matches!(&layouts, [Some(a), Some(b)] if a != b) {
        return Some(format!(" changes from {before} to {after}"));
    }
    let (before, after) = before.constant().zip(after.constant()).filter(|(before, after)| before != after)?;
    let Ok((offset, [old, new])) = first_beyond(before, after, leeway).transpose()? else {
        return Some(" changes".into());
    };
    let shape = before.shape();
    let along = |axis: usize| offset / shape[axis + 1..].iter().product::<usize>() % shape[axis];
    let position: Vec<usize> = (0..shape.len()).map(along).collect();
    let place = if position.is_empty() { String::new() } else { format!("{position:?}") };
    Some(format!("{place} changes from {old} to {new}"))
}

/// The first element that is out of bounds, with its two values as text.
fn first_beyond(before: &Tensor, after: &Tensor, leeway: Leeway) -> crate::Result<Option<(usize, [String; 2])>> {
    let dtype = before.dtype();
    if !dtype.is_float() {
        let (old, new, most) = (before.to_i64s()?, after.to_i64s()?, u64::from(matches!(leeway, Leeway::Step)));
        let offset = old.iter().zip(&new).position(|(old, &new)| old.abs_diff(new) > most);
        return Ok(offset.map(|offset| (offset, [old[offset], new[offset]].map(|number| number.to_string()))));
    }
    let (old, new) = (before.to_f64s()?, after.to_f64s()?);
    let mut pairs = old.iter().copied().zip(new.iter().copied());
    let offset = match leeway {
        Leeway::Rounding { noise } => {
            let (scale, usual_noise) = (typical(&old), typical(noise));
            pairs.enumerate().position(|(offset, (old, new))| {
                let noise = noise.get(offset).map_or(0.0, |own| own + usual_noise);
                match old.is_finite() {
                    true => {
                        !new.is_finite()
                            || (old - new).abs() > tolerance(dtype) * (old.abs() + scale) + NOISE_FACTOR * noise
                    }
                    // A number may stand where there was none, but an infinity keeps its sign.
                    false => new == -old,
                }
            })
        }
        _ => pairs.position(|(old, new)| !is_same_number(old, new)),
    };
    Ok(offset.map(|offset| (offset, [old[offset], new[offset]].map(|number| spell(dtype, number)))))
}

/// The relative difference that rounding is always allowed.
fn tolerance(dtype: DType) -> f64 {
    2f64.powi(match dtype {
        DType::BF16 => -6,
        DType::F16 => -9,
        DType::F32 => -14,
        // Attributes are floats, whatever the type of the data.
        _ => -20,
    })
}

/// The magnitude that nine in ten finite numbers stay within. Unlike the greatest, a mask's huge filler does not decide it.
fn typical(numbers: &[f64]) -> f64 {
    const SAMPLES: usize = 1 << 12;
    let stride = (numbers.len() / SAMPLES) | 1;
    let mut magnitudes: Vec<f64> = numbers.iter().step_by(stride).map(|x| x.abs()).filter(|x| x.is_finite()).collect();
    magnitudes.sort_by(f64::total_cmp);
    magnitudes.get(magnitudes.len().saturating_sub(1) * 9 / 10).copied().unwrap_or(0.0)
}

/// Raises each element's noise to how far it has moved in a jittered run.
pub(super) fn add_noise(noise: &mut Vec<f64>, plain: &Fact, jittered: &Fact) {
    let numbers = |fact: &Fact| fact.constant()?.to_f64s().ok();
    let Some((plain, jittered)) = numbers(plain).zip(numbers(jittered)) else { return };
    noise.resize(plain.len(), 0.0);
    for (noise, (plain, jittered)) in noise.iter_mut().zip(plain.into_iter().zip(jittered)) {
        *noise = noise.max(if jittered.is_finite() { (plain - jittered).abs() } else { f64::INFINITY });
    }
}

/// The shortest text that reads back as an element of this type.
pub(super) fn spell(dtype: DType, number: f64) -> String {
    match dtype {
        DType::F64 => format!("{number:?}"),
        _ if dtype.is_float() => format!("{:?}", number as f32),
        _ => number.to_string(),
    }
}
