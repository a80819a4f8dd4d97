//! Checking that connected values fit, and giving the sizes of two models one set of names.
//!
//! Equal names promise equal sizes within one model only. A name of the second model therefore takes the size that a
//! connection gives it, and otherwise a name that the first model does not use.

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::FIRST;
use crate::convert::ports::dims_mut;
use crate::convert::sizes::fix_sizes;
use crate::convert::values::{declaration, inferred};
use crate::error::{Error, Result};
use crate::infer::Facts;
use crate::ir::{DeclaredDim, DimSize, Model, TensorType, TiedAxes, Type, TypeKind, ValueId, ValueInfo};
use crate::tensor::DType;
use crate::text::print_type;

/// `connected` maps inputs of the second model to values of the first. Returns a warning for each size that the second
/// model demands and the result cannot declare.
pub(super) fn reconcile(
    first: &mut Model,
    second: &mut Model,
    connected: &IndexMap<ValueId, ValueId>,
) -> Result<Vec<String>> {
    let (facts, ties) = (Facts::of(first), TiedAxes::of(second));
    let mut given: FxHashMap<String, DimSize> = FxHashMap::default();
    let mut demanded: IndexMap<String, i64> = IndexMap::new();
    for port in second[second.main()].inputs() {
        let Some(&source) = connected.get(&port.value()) else { continue };
        // A declared output is often stale, so it counts only where inference knows no shape, and ties no sizes.
        let known = inferred(&facts, source).filter(|info| !dims(info).is_empty());
        let offered = known.clone().map_or_else(|| declaration(first, &facts, source), Ok)?;
        let misfit = |more: String| {
            let [offered, wanted] = [print_type(first, &offered), print_type(second, &port.info)];
            let (output, input) = (&first[source].name, &second[port.value()].name);
            Error::Usage(format!(
                "`{output}` of {FIRST} is {offered}, but `{input}` of the second takes {wanted}{more}"
            ))
        };
        if !fits(offered.ty.as_ref(), port.info.ty.as_ref()) {
            return Err(misfit(String::new()));
        }
        for (ours, theirs) in known.iter().flat_map(dims).zip(dims(&port.info)) {
            let clash = match (&ours.size, &theirs.size, ties.name(&theirs.size)) {
                (DimSize::Param(name), &DimSize::Value(size @ 0..), _) => {
                    Some((name.as_str(), *demanded.entry(name.clone()).or_insert(size))).filter(|&(_, old)| old != size)
                }
                (DimSize::Unknown, ..) | (.., None) => None,
                (size, _, Some(name)) => match (given.entry(name.to_owned()).or_insert(size.clone()), size) {
                    (&mut DimSize::Value(old), &DimSize::Value(new)) if old != new => Some((name, old)),
                    _ => None,
                },
            };
            if let Some((name, size)) = clash {
                return Err(misfit(format!(", and `{name}` is already {size}")));
            }
        }
    }

    // The second model runs only at the sizes that it fixes, and so does the whole.
    for size in given.values_mut() {
        if let DimSize::Param(name) = size
            && let Some(&fixed) = demanded.get(name)
        {
            *size = DimSize::Value(fixed);
        }
    }
    let demanded: Vec<_> = demanded.into_iter().map(|(name, size)| (name, size as usize)).collect();
    fix_sizes(first, &demanded, &[])?;
    let warnings = unchecked_sizes(first, second, connected);
    rename_sizes(second, given, &size_names(first));
    Ok(warnings)
}

fn unchecked_sizes(first: &Model, second: &Model, connected: &IndexMap<ValueId, ValueId>) -> Vec<String> {
    let (facts, mut warnings) = (Facts::of(first), Vec::new());
    for port in second[second.main()].inputs() {
        let Some(&source) = connected.get(&port.value()) else { continue };
        let offered = declaration(first, &facts, source).unwrap_or_default();
        let is_open = |axis: usize| match &facts.get(source).shape {
            Some(shape) => shape.get(axis).is_some_and(|size| size.as_int().is_none()),
            None => !dims(&offered).get(axis).is_some_and(|dim| matches!(dim.size, DimSize::Value(0..))),
        };
        let mut fixed = dims(&port.info).iter().enumerate().filter(|(_, dim)| matches!(dim.size, DimSize::Value(0..)));
        if let Some((axis, _)) = fixed.find(|&(axis, _)| is_open(axis)) {
            let (output, input) = (&first[source].name, &second[port.value()].name);
            warnings.push(format!(
                "`{input}` of the second model takes {}, but axis {axis} of `{output}` varies, and the result does not \
                 check it; fix the sizes of {FIRST} with `optimize --dim` beforehand",
                print_type(second, &port.info)
            ));
        }
    }
    warnings
}

fn dims(info: &ValueInfo) -> &[DeclaredDim] {
    info.tensor().and_then(|tensor| tensor.shape.as_deref()).unwrap_or_default()
}

/// Whether some value can have both types.
fn fits(offered: Option<&Type>, wanted: Option<&Type>) -> bool {
    use TypeKind::{Map, Optional, Sequence, Tensor, Unknown};
    let Some((offered, wanted)) = offered.zip(wanted) else { return true };
    match (&offered.kind, &wanted.kind) {
        (Unknown, _) | (_, Unknown) => true,
        (Tensor(a), Tensor(b)) => tensors_fit(a, b),
        (Sequence(a), Sequence(b)) | (Optional(a), Optional(b)) => fits(a.as_deref(), b.as_deref()),
        (Map(a_key, a), Map(b_key, b)) => a_key == b_key && fits(a.as_deref(), b.as_deref()),
        (a, b) => a == b,
    }
}

fn tensors_fit(a: &TensorType, b: &TensorType) -> bool {
    let differ = |(a, b): (&DeclaredDim, &DeclaredDim)| matches!((&a.size, &b.size), (DimSize::Value(a @ 0..), DimSize::Value(b @ 0..)) if a != b);
    let shapes = a.shape.as_ref().zip(b.shape.as_ref());
    (a.dtype == b.dtype || [a.dtype, b.dtype].contains(&DType::Other(0)))
        && shapes.is_none_or(|(a, b)| a.len() == b.len() && !a.iter().zip(b).any(differ))
}

/// Visits each declared size that has a name, unless that is a placeholder.
fn for_each_named(model: &mut Model, mut visit: impl FnMut(String, &mut DimSize)) {
    let any_name = TiedAxes::default();
    for graph in model.nested_graphs(model.main()) {
        for dim in model[graph].infos_mut().flat_map(dims_mut) {
            if let Some(name) = any_name.name(&dim.size) {
                visit(name.to_owned(), &mut dim.size);
            }
        }
    }
}

fn size_names(model: &mut Model) -> FxHashSet<String> {
    let mut names = FxHashSet::default();
    for_each_named(model, |name, _| _ = names.insert(name));
    names
}

fn rename_sizes(model: &mut Model, mut sizes: FxHashMap<String, DimSize>, taken: &FxHashSet<String>) {
    let mut own = size_names(model);
    for_each_named(model, |name, size| {
        let separate = |name: &String| {
            let mut variants = (1..).map(|number| format!("{name}_{number}"));
            let is_free = |variant: &String| !taken.contains(variant) && own.insert(variant.clone());
            DimSize::Param(taken.contains(name).then(|| variants.find(is_free)).flatten().unwrap_or(name.clone()))
        };
        *size = sizes.entry(name).or_insert_with_key(separate).clone();
    });
}
