//! Handing values from one precision to the other.

use half::f16;
use half::slice::HalfFloatSliceExt;
use smallvec::smallvec;

use crate::error::Result;
use crate::ir::{Model, Operator, Port, Use, ValueId, ValueInfo};
use crate::tensor::{DType, Tensor};

pub(super) fn halved(tensor: &Tensor) -> Result<Tensor> {
    let mut values = vec![f16::ZERO; tensor.len()];
    values.convert_from_f32_slice(&tensor.values::<f32>()?);
    Tensor::new(tensor.shape(), values)
}

/// Changes the element type that a port declares, if it is `from`.
pub(super) fn redeclare(info: &mut ValueInfo, from: DType, to: DType) {
    if let Some(tensor) = info.tensor_mut().filter(|tensor| tensor.dtype == from) {
        tensor.dtype = to;
    }
}

/// Gives `readers` a value in another type: a converted constant, or one Cast for them all.
pub(super) fn supply(model: &mut Model, value: ValueId, readers: &[Use], dtype: DType) -> Result<()> {
    let (graph, name) = (model[value].graph(), model[value].name.clone());
    let data = model[value].constant().filter(|_| dtype == DType::F16).map(halved).transpose()?;
    if let Some(data) = data.clone().filter(|_| readers.len() == model[value].uses().len()) {
        model.set_initializer(value, data);
        return Ok(());
    }
    let copy = model.add_value(graph, format!("{name}_{dtype}"));
    // An output keeps its name.
    if readers.iter().any(|reader| matches!(reader, Use::Output(of, _) if *of == graph)) {
        (model[copy].name, model[value].name) = (name.clone(), format!("{name}_uncast"));
    }
    readers.iter().for_each(|&reader| model.redirect(reader, copy));
    if let Some(data) = data {
        model.set_initializer(copy, data);
        return Ok(());
    }
    let cast = Operator::new("Cast").with("to", i64::from(dtype.code()));
    let next = model[value].producer().map_or_else(|| model.nodes(graph).next(), |producer| model.next_node(producer));
    match next {
        Some(next) => model.insert_node(next, cast, smallvec![Some(value)], smallvec![Some(copy)]),
        None => model.append_node(graph, cast, smallvec![Some(value)], smallvec![Some(copy)]),
    };
    Ok(())
}

/// A copy of a converted model that takes and gives the same types as the original, so the two can be compared.
pub(crate) fn with_interface_of(original: &Model, converted: &Model) -> Result<Model> {
    let (mut model, main) = (converted.clone(), converted.main());
    let dtype = |port: &Port| port.info.tensor().map(|tensor| tensor.dtype);
    let was_single = |port: &Port| {
        let is_twin = |old: &&Port| original[old.value()].name == converted[port.value()].name;
        let old = original[main].inputs().iter().chain(original[main].outputs()).find(is_twin);
        dtype(port) == Some(DType::F16) && old.and_then(dtype) == Some(DType::F32)
    };
    let ports = || converted[main].inputs().iter().chain(converted[main].outputs());
    if !ports().any(was_single) {
        return Ok(model);
    }
    for port in converted[main].inputs().iter().filter(|port| was_single(port)) {
        let readers = model[port.value()].uses().to_vec();
        supply(&mut model, port.value(), &readers, DType::F16)?;
    }
    for (slot, port) in (0..).zip(converted[main].outputs()).filter(|(_, port)| was_single(port)) {
        supply(&mut model, port.value(), &[Use::Output(main, slot)], DType::F32)?;
    }
    for (info, _) in model[main].infos_mut().zip(ports()).filter(|(_, port)| was_single(port)) {
        redeclare(info, DType::F16, DType::F32);
    }
    model[main].value_info.clear();
    model.make_names_unique();
    Ok(model)
}
