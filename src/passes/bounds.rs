//! Bounds on the elements of a value, for rules that hold only within some range.

use std::ops::RangeInclusive;

use super::scaling::scaling;
use crate::ops::{Clip, ConstantOfShape, Trait};
use crate::rewrite::Value;

/// How many nodes a proof looks through.
const MAX_STEPS: usize = 12;

/// Larger constants are weights, which are not worth reading.
const MAX_ELEMENTS: usize = 1 << 16;

const ANY: RangeInclusive<f64> = f64::NEG_INFINITY..=f64::INFINITY;

/// A range that holds every element but NaN.
pub(super) fn bounds(value: Value) -> RangeInclusive<f64> {
    within(value, MAX_STEPS).unwrap_or(ANY)
}

fn within(value: Value, steps: usize) -> Option<RangeInclusive<f64>> {
    if let Some(tensor) = value.fact().constant() {
        let numbers = Some(tensor).filter(|tensor| tensor.len() <= MAX_ELEMENTS)?.to_f64s().ok()?;
        return Some(numbers.iter().copied().reduce(f64::min)?..=numbers.iter().copied().reduce(f64::max)?);
    }
    let (node, steps) = (value.producer()?, steps.checked_sub(1)?);
    let ends = |operand| within(operand, steps).unwrap_or(ANY).into_inner();
    let is_float = value.fact().dtype?.is_float();
    if let Some((source, factor)) = scaling(node).filter(|&(_, factor)| is_float && factor.is_normal()) {
        let (least, most) = ends(source);
        return Some(if factor > 0.0 { least * factor..=most * factor } else { most * factor..=least * factor });
    }
    let (source, call) = (node.optional(0)?, node.call().ok()?);
    if let Some((least, most)) = call.op.range {
        return Some(least..=most);
    }
    Some(match call.op.name {
        "Cast" if source.fact().dtype == Some(crate::tensor::DType::Bool) => 0.0..=1.0,
        "Abs" if is_float => 0.0..=f64::INFINITY,
        "Relu" => 0.0..=ends(source).1.max(0.0),
        "Neg" if is_float => {
            let (least, most) = ends(source);
            -most..=-least
        }
        "Clip" => {
            let Clip { min, max } = Clip::of(&call).ok()?;
            let most = max.unwrap_or(f64::INFINITY);
            min.unwrap_or(f64::NEG_INFINITY).min(most)..=most
        }
        "ConstantOfShape" => {
            let fill = *ConstantOfShape::of(&call).ok()?.value.to_f64s().ok()?.first()?;
            fill..=fill
        }
        "Range" if node.optional(2)?.scalar()? > 0.0 => ends(source).0..=f64::INFINITY,
        _ if call.op.moves(0) && !call.op.moves(1) && !call.op.has(Trait::Fills) => within(source, steps)?,
        _ => return None,
    })
}
