//! Cutting a model down to the part between named values.

use rustc_hash::FxHashSet;

use crate::dim::{Dim, Symbol};
use crate::error::{Error, Result};
use crate::infer::Facts;
use crate::ir::{DeclaredDim, Def, DimSize, Model, ValueId, ValueInfo};

/// Makes the values named in `inputs` inputs of the model, and those in `outputs` its only outputs, unless that list
/// is empty. Whatever the outputs then do not depend on is removed, inputs included.
///
/// # Errors
/// A name is not a value of the main graph, or its type is unknown, or a new input would go unused.
pub fn cut(model: &mut Model, inputs: &[String], outputs: &[String]) -> Result<()> {
    let facts = Facts::of(model);
    let declare_all = |names: &[String]| -> Result<indexmap::IndexMap<ValueId, ValueInfo>> {
        names
            .iter()
            .map(|name| find(model, name).and_then(|value| Ok((value, declaration(model, &facts, value)?))))
            .collect()
    };
    let (sources, results) = (declare_all(inputs)?, declare_all(outputs)?);
    let mut part = model.clone();
    let main = part.main();
    if !results.is_empty() {
        part.clear_outputs(main);
        results.into_iter().for_each(|(value, info)| part.add_output(main, value, info));
    }
    let mut fed = Vec::new();
    for (value, info) in sources {
        if part[value].def() == Def::Input {
            fed.push(value);
            continue;
        }
        let input = part.add_value(main, part[value].name.clone());
        part.add_input(input, info);
        part[value].uses().to_vec().into_iter().for_each(|reader| part.redirect(reader, input));
        fed.push(input);
    }
    remove_unused(&mut part);
    if let Some(&idle) = fed.iter().find(|&&input| part[input].uses().is_empty()) {
        return Err(Error::Usage(format!("no output depends on the new input `{}`", part[idle].name)));
    }
    crate::onnx::drop_stale_annotations(&mut part);
    part.make_names_unique();
    *model = part;
    Ok(())
}

fn find(model: &Model, name: &str) -> Result<ValueId> {
    let values = || model.values(model.main());
    values().find(|&value| model[value].name == name).ok_or_else(|| {
        let by_node = model.nodes(model.main()).find(|&node| model[node].name == name).and_then(|n| model[n].output(0));
        let likeness = |value: &ValueId| strsim::normalized_levenshtein(&model[*value].name, name);
        let nearest = by_node.or_else(|| values().max_by(|a, b| likeness(a).total_cmp(&likeness(b))));
        let advice = nearest.map_or(String::new(), |value| format!("; did you mean `{}`?", model[value].name));
        Error::Usage(format!("the main graph has no value `{name}`{advice}"))
    })
}

/// A port's own declaration, else what inference knows, else the file's hint.
fn declaration(model: &Model, facts: &Facts, value: ValueId) -> Result<ValueInfo> {
    let (graph, name, fact) = (&model[model.main()], &model[value].name, facts.get(value));
    let port = graph.inputs().iter().chain(graph.outputs()).find(|port| port.value() == value);
    let declare = |size: &Dim| match (size.as_int(), size.as_symbol()) {
        (Some(number), _) => DimSize::Value(number),
        (_, Some(Symbol::Named(name))) => DimSize::Param(name.to_string()),
        _ => DimSize::Unknown,
    };
    let shape = fact.shape.as_ref().map(|shape| shape.iter().map(declare).map(DeclaredDim::from).collect());
    let hint = || {
        graph.value_info.iter().find(|(other, info)| other == name && info.ty.is_some()).map(|(_, info)| info.clone())
    };
    let inferred = fact.dtype.map(|dtype| ValueInfo::of_tensor(dtype, shape));
    let found = port.map(|port| port.info.clone()).or(inferred).or_else(hint);
    found.ok_or_else(|| Error::Usage(format!("the type of `{name}` is neither declared nor inferable")))
}

fn remove_unused(model: &mut Model) {
    let main = model.main();
    for node in model.nodes(main).collect::<Vec<_>>().into_iter().rev() {
        if model[node].outputs().iter().flatten().all(|&output| model[output].uses().is_empty()) {
            model.remove_node(node);
        }
    }
    let unused: FxHashSet<ValueId> = model.values(main).filter(|&value| model[value].uses().is_empty()).collect();
    model.retain_inputs(main, |input| !unused.contains(&input));
    for constant in model.initializers(main).filter(|value| unused.contains(value)).collect::<Vec<_>>() {
        model.remove_constant(constant);
    }
    let names: FxHashSet<String> = model.values(main).map(|value| model[value].name.clone()).collect();
    model[main].value_info.retain(|(name, _)| names.contains(name));
}
