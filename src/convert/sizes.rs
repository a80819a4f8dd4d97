//! Fixing the sizes of a model's inputs, so that folding can use them.

use indexmap::IndexMap;

use super::ports::{dims_mut, input_dims, not_among};
use crate::error::{Error, Result};
use crate::infer::{self, Facts};
use crate::ir::{DeclaredDim, DimSize, Model, TiedAxes, ValueInfo};

/// Fixes every axis that has this name, or this denotation, such as `DATA_BATCH`.
///
/// # Errors
/// No input has such an axis, one is fixed at another size, or a branch that a run may take would no longer load. The
/// model is then unchanged.
pub fn fix_dim(model: &mut Model, name: &str, size: usize) -> Result<()> {
    fix_sizes(model, &[(name.to_owned(), size)], &[])
}

/// Fixes the whole shape of an input. The axes that a name ties to its axes are fixed with them.
///
/// # Errors
/// There is no such input, its rank or a fixed size is different, or a branch that a run may take would no longer load.
/// The model is then unchanged.
pub fn fix_shape(model: &mut Model, input: &str, shape: &[usize]) -> Result<()> {
    fix_sizes(model, &[], &[(input.to_owned(), shape.to_vec())])
}

/// Fixes dimensions and shapes together, since one size may rule out the branch that another breaks. The outputs are
/// declared with the sizes that follow.
pub(crate) fn fix_sizes(model: &mut Model, dims: &[(String, usize)], shapes: &[(String, Vec<usize>)]) -> Result<()> {
    if dims.is_empty() && shapes.is_empty() {
        return Ok(());
    }
    let mut fixed = model.clone();
    dims.iter().try_for_each(|(name, size)| declare_dim(&mut fixed, name, *size))?;
    shapes.iter().try_for_each(|(input, shape)| declare_shape(&mut fixed, input, shape))?;
    let facts = Facts::of(&fixed);
    infer::check_branches_still_load(&fixed, &Facts::of(model), &facts)?;
    infer::declare_fixed_outputs(&mut fixed, &facts);
    *model = fixed;
    Ok(())
}

fn declare_dim(model: &mut Model, name: &str, size: usize) -> Result<()> {
    let is_meant = |dim: &DeclaredDim| {
        matches!(&dim.size, DimSize::Param(param) if param == name)
            || dim.denotation.as_ref().is_some_and(|denotation| denotation.eq_ignore_ascii_case(name))
    };
    let mut found = Vec::new();
    for (input, dims) in input_dims(model) {
        found.extend((0..dims.len()).filter(|&axis| is_meant(&dims[axis])).map(|axis| (input, axis, size)));
    }
    if found.is_empty() {
        let labels = input_dims(model).flat_map(|(_, dims)| dims).flat_map(|dim| match &dim.size {
            DimSize::Param(param) => [Some(param.as_str()), dim.denotation.as_deref()],
            _ => [None, dim.denotation.as_deref()],
        });
        return Err(not_among("dimension", name, labels.flatten()));
    }
    fix_axes(model, &found)
}

fn declare_shape(model: &mut Model, input: &str, shape: &[usize]) -> Result<()> {
    let main = model.main();
    let names = || model[main].inputs().iter().map(|port| model[port.value()].name.as_str());
    let index = names().position(|name| name == input).ok_or_else(|| not_among("input", input, names()))?;
    let declared = model[main].input_infos_mut().nth(index).and_then(ValueInfo::tensor_mut);
    let declared = declared.ok_or_else(|| Error::Usage(format!("input `{input}` is not a tensor")))?;
    let rank = declared.shape.get_or_insert_with(|| vec![DeclaredDim::default(); shape.len()]).len();
    if rank != shape.len() {
        return Err(Error::Usage(format!("input `{input}` has {rank} axes, not {}", shape.len())));
    }
    fix_axes(model, &shape.iter().enumerate().map(|(axis, &size)| (index, axis, size)).collect::<Vec<_>>())
}

/// Takes `(input, axis, size)`, and changes nothing unless all of them fit.
fn fix_axes(model: &mut Model, axes: &[(usize, usize, usize)]) -> Result<()> {
    let (main, ties) = (model.main(), TiedAxes::of(model));
    let mut named: IndexMap<String, i64> = IndexMap::new();
    let mut fixed = Vec::new();
    for &(input, axis, size) in axes {
        let port = &model[main].inputs()[input];
        let size = i64::try_from(size).map_err(|_| Error::Usage(format!("{size} is too large for a size")))?;
        let earlier = match port.info.tensor().and_then(|tensor| Some(&tensor.shape.as_ref()?[axis].size)) {
            Some(&DimSize::Value(earlier)) if earlier >= 0 => earlier,
            Some(open) => ties.name(open).map_or(size, |name| *named.entry(name.to_owned()).or_insert(size)),
            None => size,
        };
        if earlier != size {
            let name = &model[port.value()].name;
            return Err(Error::Usage(format!(
                "axis {axis} of input `{name}` has size {earlier}, so it cannot be {size}"
            )));
        }
        fixed.push((input, axis, size));
    }
    for (input, dims) in input_dims(model) {
        let tied =
            dims.iter().enumerate().filter_map(|(axis, dim)| Some((input, axis, *named.get(ties.name(&dim.size)?)?)));
        fixed.extend(tied);
    }
    for &(input, axis, size) in &fixed {
        let input = &model[model[main].inputs()[input].value()];
        let default = input.initializer().and_then(|default| default.dense()?.shape().get(axis));
        if let Some(default) = default.filter(|&&default| default as i64 != size) {
            let name = &input.name;
            return Err(Error::Usage(format!(
                "axis {axis} of the default of `{name}` has size {default}, so it cannot be {size}"
            )));
        }
    }
    for (input, axis, size) in fixed {
        if let Some(info) = model[main].input_infos_mut().nth(input) {
            dims_mut(info)[axis].size = DimSize::Value(size);
        }
    }
    for graph in model.nested_graphs(main) {
        for dim in model[graph].infos_mut().flat_map(dims_mut) {
            if let DimSize::Param(name) = &dim.size
                && let Some(&size) = named.get(name)
            {
                dim.size = DimSize::Value(size);
            }
        }
    }
    Ok(())
}
