//! Making every operator mean the same in the merged model as in its own.

use rustc_hash::FxHashSet;

use super::{FIRST, SECOND};
use crate::convert::{OpsetChange, to_opset};
use crate::error::{Context, Error, Result};
use crate::ir::{Model, NodeId, Opsets};
use crate::target::{block_size, record_block_size};

/// Gives both models the same version of each domain, and the first one the imports of both.
pub(super) fn reconcile(first: &mut Model, second: &mut Model, opset: Option<i64>) -> Result<[Option<OpsetChange>; 2]> {
    let target = opset.unwrap_or(first.opset().max(second.opset()));
    let convert = |model: &mut Model, side: &str| {
        let place = || format!("{side} (--opset chooses another opset for the result)");
        (![0, target].contains(&model.opset())).then(|| to_opset(model, target).context(place)).transpose()
    };
    let converted = [convert(first, FIRST)?, convert(second, SECOND)?];

    for (domain, theirs) in second.header.opsets.clone().iter() {
        first.header.opsets.import(domain, theirs);
        let ours = first.header.opsets.version(domain).unwrap_or(theirs);
        let suits_both =
            |&version: &i64| can_move(first, domain, ours, version) && can_move(second, domain, theirs, version);
        let Some(version) = [ours.max(theirs), ours.min(theirs)].into_iter().find(suits_both) else {
            return Err(Error::Unsupported(format!(
                "{FIRST} uses version {ours} of the domain `{domain}` and the second version {theirs}, \
                 and their nodes cannot be converted"
            )));
        };
        [&mut *first, &mut *second].into_iter().for_each(|model| set_version(model, domain, version));
    }
    first.header.ir_version = first.header.ir_version.max(second.header.ir_version);
    settle_block_sizes(first, second)?;
    separate_functions(second, first);
    separate_functions(first, second);
    Ok(converted)
}

/// Whether the model's nodes of a domain mean the same in another version of it.
fn can_move(model: &Model, domain: &str, from: i64, to: i64) -> bool {
    let crosses = |version: i64| (from < version) != (to < version);
    let stays = |node: NodeId| match (domain, model[node].op().op_type.as_str()) {
        _ if model[node].op().domain() != domain || model.function(model[node].op()).is_some() => true,
        // Later versions only add attributes, apart from these.
        ("ai.onnx.ml", "LabelEncoder") => to > from && !crosses(2),
        ("ai.onnx.ml", "TreeEnsembleClassifier" | "TreeEnsembleRegressor") => to > from && !crosses(5),
        ("ai.onnx.ml", "TreeEnsemble") => !crosses(5),
        ("ai.onnx.ml", _) => true,
        _ => false,
    };
    from == to || model.all_nodes().into_iter().all(stays)
}

fn set_version(model: &mut Model, domain: &str, version: i64) {
    let set = |opsets: &mut Opsets| {
        let entries = opsets.entries.iter_mut().filter(|(name, _)| name.as_deref() == Some(domain));
        entries.for_each(|(_, imported)| *imported = version);
    };
    set(&mut model.header.opsets);
    model.functions.iter_mut().for_each(|function| set(&mut function.opsets));
}

/// A file has one block size. What tells it in each model alone may no longer do so in both together.
fn settle_block_sizes(first: &mut Model, second: &mut Model) -> Result<()> {
    let Some((ours, theirs)) = block_size(first, None)?.zip(block_size(second, None)?) else { return Ok(()) };
    if ours.channels != theirs.channels {
        return Err(Error::Usage(format!("{FIRST} has {ours}, and the second {theirs}; `portable --fix` undoes them")));
    }
    record_block_size(first, ours)?;
    record_block_size(second, theirs)
}

/// Renames each function of `model` that has the name of a function or an operator in `other`.
fn separate_functions(model: &mut Model, other: &Model) {
    let names_in = |model: &Model| -> FxHashSet<(String, String)> {
        let called = model.all_nodes().into_iter().map(|node| model[node].op());
        let defined = model.functions.iter().map(|function| &function.signature);
        called.chain(defined).map(|op| (op.domain().to_owned(), op.op_type.clone())).collect()
    };
    let (theirs, mut ours) = (names_in(other), names_in(model));
    for position in 0..model.functions.len() {
        let signature = &model.functions[position].signature;
        let (domain, name) = (signature.domain().to_owned(), signature.op_type.clone());
        if theirs.contains(&(domain.clone(), name.clone())) {
            let mut variants = (1..).map(|number| (domain.clone(), format!("{name}_{number}")));
            if let Some((_, free)) = variants.find(|key| !theirs.contains(key) && ours.insert(key.clone())) {
                model.rename_function(position, &free);
            }
        }
    }
}
