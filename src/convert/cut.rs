//! Choosing which values are a model's inputs and outputs.

use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use super::values::{declaration, find};
use crate::error::{Error, Result};
use crate::infer::Facts;
use crate::ir::{Def, Model, Use, ValueId, ValueInfo};

/// Makes the values named in `inputs` inputs of the model, and those in `outputs` its only outputs, unless that list
/// is empty. Whatever the outputs then do not depend on is removed, inputs included.
///
/// # Errors
/// A name is not a value of the main graph, or its type is unknown, or a new input would go unused.
pub fn cut(model: &mut Model, inputs: &[String], outputs: &[String]) -> Result<()> {
    let facts = Facts::of(model);
    let (sources, results) = (declare_all(model, &facts, inputs)?, declare_all(model, &facts, outputs)?);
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

/// Adds values of the main graph as outputs, after the others. One that is an output already stays where it is.
///
/// # Errors
/// A name is not a value of the main graph, or its type is unknown. The model is then unchanged.
pub fn expose(model: &mut Model, names: &[String]) -> Result<()> {
    let (main, exposed) = (model.main(), declare_all(model, &Facts::of(model), names)?);
    for (value, info) in exposed {
        if !model[value].uses().iter().any(|reader| matches!(*reader, Use::Output(graph, _) if graph == main)) {
            model.add_output(main, value, info);
        }
    }
    model[main].value_info.retain(|(name, _)| !names.contains(name));
    Ok(())
}

fn declare_all(model: &Model, facts: &Facts, names: &[String]) -> Result<IndexMap<ValueId, ValueInfo>> {
    names
        .iter()
        .map(|name| find(model, name).and_then(|value| Ok((value, declaration(model, facts, value)?))))
        .collect()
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
