//! Fixing open sizes in the options, from a batch size, a provider's profile or another model.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::InputOptions;
use super::declared::{axes, tensor_type};
use super::sizes::Axis;
use crate::error::{Error, Result};
use crate::ir::Model;
use crate::runtimes::{ProviderOptions, Tensors};

/// Asks for this size on the first axis of the first input, and so on every axis of the same name.
pub(crate) fn set_batch(options: &mut InputOptions, model: &Model, batch: usize) -> Result<()> {
    let first = model.required_inputs().next().and_then(tensor_type).map(|declared| axes(declared, None));
    match first.as_deref() {
        Some([Axis::Open(name), ..]) => drop(options.dims.insert(name.clone(), batch)),
        Some([Axis::Fixed(size), ..]) if *size == batch => {}
        Some([Axis::Fixed(size), ..]) => {
            return Err(Error::Usage(format!("its batch is fixed at {size}, not {batch}")));
        }
        _ => return Err(Error::Usage("its first input has no batch axis".into())),
    }
    Ok(())
}

/// Takes the sizes that are not chosen yet from these shapes of inputs.
pub(crate) fn prefer_shapes(options: &mut InputOptions, model: &Model, shapes: &IndexMap<String, Vec<usize>>) {
    let (mut chosen, mut wanted) = (options.dims.clone(), Vec::new());
    for port in model.required_inputs() {
        let (name, Some(declared)) = (&model[port.value()].name, tensor_type(port)) else { continue };
        let sizes = |shape: &Vec<usize>| axes(declared, None).into_iter().zip(shape.clone()).collect::<Vec<_>>();
        match (options.shapes.get(name), shapes.get(name)) {
            (Some(given), _) => chosen.extend(sizes(given).into_iter().filter_map(|(axis, size)| match axis {
                Axis::Open(label) => Some((label, size)),
                Axis::Fixed(_) => None,
            })),
            (None, preferred) => wanted.extend(preferred.map(|shape| (name, sizes(shape)))),
        }
    }
    for (name, sizes) in wanted {
        let (mut dims, mut clashes) = (IndexMap::new(), false);
        let size_of = |(axis, size)| match axis {
            Axis::Open(label) => chosen.get(&label).copied().unwrap_or_else(|| {
                let earlier = options.dims.get(&label).copied();
                clashes |= *dims.entry(label).or_insert(earlier.unwrap_or(size)) != size;
                size
            }),
            Axis::Fixed(size) => size,
        };
        let shape = sizes.into_iter().map(size_of).collect();
        // Axes that share a placeholder, or have no name, may differ. Only a whole shape can say so.
        if clashes {
            options.shapes.insert(name.clone(), shape);
        } else {
            options.dims.extend(dims);
        }
    }
}

/// Takes the sizes that are not chosen yet from the usual shapes of a provider's profile.
pub(crate) fn prefer_usual_shapes(options: &mut InputOptions, model: &Model, provider: &ProviderOptions) -> Result<()> {
    let [_, usual, _] = provider.profile.resolve(model)?.corners();
    prefer_shapes(options, model, &usual);
    Ok(())
}

/// The size of the first axis of the first input.
pub(crate) fn batch_of(inputs: &Tensors) -> usize {
    inputs.first().and_then(|(_, tensor)| tensor.shape().first().copied()).unwrap_or(1)
}

/// Pins the dimensions that `model` leaves open but `other` fixes, so that both accept the same inputs.
pub(crate) fn pin_dims(options: &mut InputOptions, model: &Model, other: &Model) {
    for (input, axis, size) in fixed_axes(model, other) {
        if !options.shapes.contains_key(input) {
            options.dims.entry(axis).or_insert(size);
        }
    }
}

/// The axes that `model` leaves open but `other` fixes: their input, their name, and their size there.
pub(crate) fn fixed_axes<'a>(model: &'a Model, other: &Model) -> Vec<(&'a String, String, usize)> {
    let twins: FxHashMap<_, _> = other.required_inputs().map(|port| (&other[port.value()].name, port)).collect();
    let mut fixed = Vec::new();
    for port in model.required_inputs() {
        let input = &model[port.value()].name;
        let Some((ours, theirs)) = tensor_type(port).zip(twins.get(input).and_then(|twin| tensor_type(twin))) else {
            continue;
        };
        for pair in axes(ours, None).into_iter().zip(axes(theirs, None)) {
            if let (Axis::Open(name), Axis::Fixed(size)) = pair {
                fixed.push((input, name, size));
            }
        }
    }
    fixed
}
