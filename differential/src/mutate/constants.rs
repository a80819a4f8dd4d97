//! Edits of a model's constants.

use graphwright::ir::{DimSize, ValueId, ValueInfo};
use graphwright::tensor::{DType, Tensor};
use rand::Rng;

use super::Mutator;

const SPECIAL_VALUES: [f64; 5] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -0.0];

fn any_constant(mutator: &mut Mutator) -> Option<(ValueId, Tensor)> {
    let model = &mutator.model;
    let stored = model.nested_graphs(model.main()).into_iter().flat_map(|graph| model.initializers(graph));
    let value = mutator.pick(&stored.collect::<Vec<_>>())?;
    Some((value, mutator.model[value].constant()?.clone()))
}

/// Changes one element, or all of them.
pub(super) fn change_element(mutator: &mut Mutator) -> Option<()> {
    let (value, tensor) = any_constant(mutator).filter(|(_, tensor)| !tensor.is_empty())?;
    let mut elements = tensor.to_f64s().ok()?;
    let position = mutator.random.random_range(0..elements.len());
    let old = elements[position];
    let new = if !tensor.dtype().is_float() {
        mutator.one_of(&[0.0, 1.0, -1.0, 2.0, -2.0, 3.0, 4.0, old + 1.0, old - 1.0, -old])
    } else if mutator.chance(0.1) {
        mutator.one_of(&SPECIAL_VALUES)
    } else {
        mutator.one_of(&[0.0, 1.0, -1.0, 2.0, 0.5, 3.0, old * 1.2, old * 1.01, old * 1.001, -old])
    };
    if mutator.chance(0.15) {
        elements.fill(new)
    } else {
        elements[position] = new
    }
    mutator.model.set_initializer(value, Tensor::from_f64s(tensor.dtype(), tensor.shape(), &elements).ok()?);
    Some(())
}

/// Gives a constant another rank or shape, repeating its elements as needed.
pub(super) fn reshape(mutator: &mut Mutator) -> Option<()> {
    let (value, tensor) = any_constant(mutator)?;
    let (mut shape, mut elements) = (tensor.shape().to_vec(), tensor.to_f64s().ok()?);
    let axes: Vec<usize> = (0..shape.len()).collect();
    match mutator.random.random_range(0..7) {
        0 => shape.insert(mutator.random.random_range(0..=shape.len()), 1),
        1 => shape = [vec![1; mutator.random.random_range(1..5)], shape].concat(),
        2 => shape.swap(mutator.pick(&axes)?, mutator.pick(&axes)?),
        3 => shape[mutator.pick(&axes)?] = 1,
        4 => drop(shape.remove(mutator.pick(&axes)?)),
        5 => elements.reverse(),
        _ => shape = broadcast_shape(mutator),
    }
    let elements: Vec<f64> = elements.into_iter().cycle().take(shape.iter().product()).collect();
    mutator.model.set_initializer(value, Tensor::from_f64s(tensor.dtype(), &shape, &elements).ok()?);
    Some(())
}

/// Turns a constant into a default, which the caller could override.
pub(super) fn make_input(mutator: &mut Mutator) -> Option<()> {
    let main = mutator.model.main();
    let (value, tensor) = any_constant(mutator).filter(|&(value, _)| mutator.model[value].graph() == main)?;
    let shape = tensor.shape().iter().map(|&size| DimSize::Value(size as i64).into()).collect();
    mutator.model.add_input(value, ValueInfo::of_tensor(tensor.dtype(), Some(shape)));
    Some(())
}

/// A constant that often broadcasts against the tensors of the golden cases.
pub(super) fn operand(mutator: &mut Mutator, dtype: DType) -> Option<Tensor> {
    let shape = broadcast_shape(mutator);
    let elements: Vec<f64> = (0..shape.iter().product()).map(|_| mutator.random.random_range(0.3..2.5)).collect();
    Tensor::from_f64s(dtype, &shape, &elements).ok()
}

fn broadcast_shape(mutator: &mut Mutator) -> Vec<usize> {
    (0..mutator.random.random_range(0..5)).map(|_| mutator.one_of(&[1, 1, 1, 1, 1, 2, 3, 4, 8, 16])).collect()
}

/// The tensor with a few NaNs, infinities or zeros in it.
pub(super) fn with_special_values(mutator: &mut Mutator, tensor: &Tensor) -> Option<Tensor> {
    let mut elements = tensor.to_f64s().ok()?;
    for _ in 0..elements.len().min(3) {
        let position = mutator.random.random_range(0..elements.len());
        elements[position] = mutator.one_of(&SPECIAL_VALUES);
    }
    Tensor::from_f64s(tensor.dtype(), tensor.shape(), &elements).ok()
}
