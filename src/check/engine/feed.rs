//! Holding a user's inputs against a model's declarations, so that every engine gives the same clear error.

use super::Tensors;
use crate::error::{Error, Result};
use crate::ir::{DimSize, Model, Port, TensorType};
use crate::tensor::Tensor;

/// Fails unless `inputs` feeds every required input, and nothing else, with the declared type and shape.
pub(crate) fn check_feed(model: &Model, inputs: &Tensors) -> Result<()> {
    let name_of = |port: &Port| model[port.value()].name.as_str();
    let required = || model.required_inputs().map(name_of).collect::<Vec<_>>().join(", ");
    for (name, tensor) in inputs {
        let Some(port) = model[model.main()].inputs().iter().find(|port| name_of(port) == name) else {
            return Err(Error::Usage(format!("the model has no input `{name}`; it needs: {}", required())));
        };
        if let Some(declared) = port.info.tensor().filter(|declared| !fits(tensor, declared)) {
            let (dtype, shape) = (tensor.dtype(), tensor.shape());
            return Err(Error::Usage(format!("input `{name}` must be {}, but is {dtype}{shape:?}", spell(declared))));
        }
    }
    match model.required_inputs().map(name_of).find(|name| !inputs.contains_key(*name)) {
        Some(name) => Err(Error::Usage(format!("input `{name}` is missing; the model needs: {}", required()))),
        None => Ok(()),
    }
}

fn fits(tensor: &Tensor, declared: &TensorType) -> bool {
    let size_fits = |size: &DimSize, actual: usize| match *size {
        DimSize::Value(fixed) => usize::try_from(fixed).map_or(true, |fixed| fixed == actual),
        _ => true,
    };
    let shape_fits = declared.shape.as_ref().is_none_or(|dims| {
        dims.len() == tensor.rank() && dims.iter().zip(tensor.shape()).all(|(dim, &size)| size_fits(&dim.size, size))
    });
    tensor.dtype() == declared.dtype && shape_fits
}

fn spell(declared: &TensorType) -> String {
    let Some(dims) = &declared.shape else { return declared.dtype.to_string() };
    let sizes = dims.iter().map(|dim| match &dim.size {
        DimSize::Value(size) if *size >= 0 => size.to_string(),
        DimSize::Param(name) => name.clone(),
        _ => "?".to_owned(),
    });
    format!("{}[{}]", declared.dtype, sizes.collect::<Vec<_>>().join(", "))
}
