//! Edits of a model's inputs, outputs, types and opset.

use graphwright::convert::to_opset;
use graphwright::infer::Facts;
use graphwright::ir::{DimSize, ValueInfo};
use graphwright::tensor::{DType, Tensor};
use rand::Rng;

use super::Mutator;
use crate::edit::{computed_values, forget_shapes};
use crate::judge::OPSETS;

/// Makes an intermediate value an output, so that no fusion may swallow it.
pub(super) fn expose(mutator: &mut Mutator) -> Option<()> {
    let value = mutator.pick(&computed_values(&mutator.model)).filter(|&value| !mutator.model[value].is_output())?;
    let info = ValueInfo::of_tensor(Facts::of(&mutator.model).get(value).dtype?, None);
    mutator.model.add_output(mutator.model.main(), value, info);
    Some(())
}

/// Fixes, opens or renames one axis of an input. A default could contradict that, so such inputs stay as they are.
pub(super) fn change_dim(mutator: &mut Mutator) -> Option<()> {
    let (main, fixed) = (mutator.model.main(), mutator.one_of(&[1, 1, 1, 2, 3, 4]));
    let (fixes, suffix) = (mutator.chance(0.4), mutator.one_of(&["a", "b"]));
    let model = &mut mutator.model;
    let is_fed: Vec<bool> =
        model[main].inputs().iter().map(|port| model[port.value()].initializer().is_none()).collect();
    let fed = model[main].input_infos_mut().zip(is_fed).filter(|&(_, is_fed)| is_fed);
    let declared = fed.filter_map(|(info, _)| info.tensor_mut()?.shape.as_mut());
    let mut sizes: Vec<&mut DimSize> = declared.flatten().map(|dim| &mut dim.size).collect();
    let position = (!sizes.is_empty()).then(|| mutator.random.random_range(0..sizes.len()))?;
    let size = sizes.swap_remove(position);
    *size = match &*size {
        _ if fixes => DimSize::Value(fixed),
        DimSize::Value(old) => {
            let name = format!("was_{old}{suffix}");
            mutator.hidden_sizes.insert(name.clone(), usize::try_from(*old).ok()?);
            DimSize::Param(name)
        }
        _ => DimSize::Param(format!("other_{suffix}")),
    };
    Some(())
}

/// Computes in another type wherever the model has float32.
pub(super) fn change_type(mutator: &mut Mutator) -> Option<()> {
    let dtype = mutator.one_of(&[DType::F64, DType::F64, DType::F16, DType::F16, DType::I32, DType::I64]);
    let factor = if dtype.is_float() { 1.0 } else { 4.0 };
    let model = &mut mutator.model;
    for graph in model.nested_graphs(model.main()) {
        let declared = model[graph].infos_mut().filter_map(ValueInfo::tensor_mut);
        declared.filter(|tensor| tensor.dtype == DType::F32).for_each(|tensor| tensor.dtype = dtype);
        for value in model.initializers(graph).collect::<Vec<_>>() {
            let stored = model[value].initializer().and_then(|stored| stored.dense());
            let Some(tensor) = stored.filter(|tensor| tensor.dtype() == DType::F32) else { continue };
            let elements: Vec<f64> = tensor.to_f64s().ok()?.iter().map(|element| element * factor).collect();
            model.set_initializer(value, Tensor::from_f64s(dtype, tensor.shape(), &elements).ok()?);
        }
    }
    Some(())
}

/// Converts to another opset, or only claims it, which may change what the nodes mean.
pub(super) fn change_opset(mutator: &mut Mutator) -> Option<()> {
    let opset = mutator.random.random_range(OPSETS);
    if mutator.chance(0.6) {
        to_opset(&mut mutator.model, opset).ok()?;
        forget_shapes(&mut mutator.model);
    } else {
        let entries = &mut mutator.model.header.opsets.entries;
        entries.iter_mut().find(|(domain, _)| domain.as_deref().is_none_or(str::is_empty))?.1 = opset;
    }
    Some(())
}
