//! Operators that treat each element or each channel alike, and so can run on blocked data.
//!
//! The lanes that [pad](super::padding) the last block are read by the next Conv. They may hold any finite number,
//! but an infinity or a NaN of their own would spread to every channel. Where there is padding, only operators that
//! keep finite numbers finite may therefore run on it.

use super::form::{Form, Operand, channels};
use crate::dim::Dim;
use crate::ops::nchwc::Block;
use crate::ops::{Class, Trait};
use crate::passes::scaling::batch_norm_terms;
use crate::rewrite::{Match, Node, OrMiss, Value, decline, matching, require};

pub(super) fn batch_norm(node: Node) -> Match<Form> {
    let x = node.input(0)?;
    channels(x)?;
    let (factors, addends): (Vec<f32>, Vec<f32>) =
        batch_norm_terms(node)?.iter().map(|term| (term.scale as f32, term.shift as f32)).unzip();
    require!(factors.iter().chain(&addends).all(|number| number.is_finite()), "its statistics are not finite");
    Ok(Form::PerChannel { x, factors, addends })
}

/// An Add or Mul with one constant for each channel.
pub(super) fn per_channel(node: Node) -> Match<Form> {
    node.either(|x, constant| {
        let (count, tensor) = (channels(x)?, constant.fact().constant().or_miss()?);
        matching!(tensor.shape() == [count, 1, 1] || tensor.shape() == [1, count, 1, 1]);
        let numbers = tensor.values::<f32>()?.into_owned();
        let (factors, addends) = if node.is("Mul") { (numbers, vec![0.0; count]) } else { (vec![1.0; count], numbers) };
        Ok(Form::PerChannel { x, factors, addends })
    })
}

/// The node as it is, if each operand is a scalar or can be blocked like the result.
pub(super) fn elementwise(node: Node, block: Block) -> Match<Form> {
    let y = node.output()?;
    let (count, shape) = (channels(y)?, y.shape()?);
    matching!(node.is_pure() && node.outputs().count() == 1);
    let is_scalar = |value: Value| value.fact().element_count() == Some(Dim::ONE);
    let (mut operands, mut scalars) = (Vec::new(), Vec::new());
    for (slot, value) in (0..node.input_slots().len()).filter_map(|slot| Some((slot, node.optional(slot)?))) {
        if is_scalar(value) && (value.is_constant() || !value.has_shape_of(y)) {
            scalars.push(value);
            continue;
        }
        matching!(slot == 0 || node.class() != Class::Unary);
        let repeats = repeats(value, shape).ok_or_else(|| decline!("{value} is not known to have the shape of {y}"))?;
        require!(!value.is_constant(), "the constant {value} is not blocked");
        operands.push(Operand { slot, value, repeats });
    }
    matching!(operands.iter().any(|operand| operand.repeats == [1, 1]));

    if !block.divides(count) {
        let divides_by_number = node.is("Div") && node.input(1)?.scalar().is_some_and(|divisor| divisor.abs() >= 1.0);
        let is_finite = |scalar: &Value| scalar.scalar().is_some_and(f64::is_finite);
        let stays_finite = divides_by_number || node.has(Trait::StaysFinite);
        require!(
            stays_finite && scalars.iter().all(is_finite),
            "it could turn the padding of {count} channels into infinities or NaN"
        );
    }
    Ok(Form::Same(operands))
}

/// How often to repeat the height and the width of an operand to give it the result's shape.
fn repeats(operand: Value, result: &[Dim]) -> Option<[usize; 2]> {
    channels(operand).ok()?;
    let shape = operand.shape().ok().filter(|shape| shape[..2] == result[..2])?;
    let along = |axis: usize| match &shape[axis] {
        size if *size == result[axis] => Some(1),
        size => result[axis].as_usize().filter(|&count| *size == 1 && count > 0),
    };
    Some([along(2)?, along(3)?])
}
