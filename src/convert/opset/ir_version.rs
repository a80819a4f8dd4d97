//! The oldest version of the file format that can hold a model.

use super::types::{Form, Types};
use crate::ir::UNLISTED_SINCE;
use crate::ir::{Initializer, Model, Notes};
use crate::tensor::DType;

/// The version that was released with the model's opsets, or a later one if something in the model needs that.
pub(super) fn needed(model: &Model, types: &Types) -> i64 {
    let imports = model.header.opsets.iter().map(|(domain, opset)| for_import(domain, opset));
    let features = types.present.iter().map(|&form| for_type(form)).chain(for_structure(model));
    // A feature cannot be newer than the file that has it.
    imports.chain(features.map(|version| version.min(model.header.ir_version))).fold(UNLISTED_SINCE, i64::max)
}

fn for_import(domain: &str, opset: i64) -> i64 {
    match (domain, opset) {
        ("", 10) => 5,
        ("", 11) | ("ai.onnx.ml", 2) => 6,
        ("", 12..=14) => 7,
        ("", 15..=18) | ("ai.onnx.ml", 3) => 8,
        ("", 19 | 20) | ("ai.onnx.ml", 4) => 9,
        ("", 21 | 22) | ("ai.onnx.ml", 5..) => 10,
        ("", 23) => 11,
        ("", 24) => 12,
        ("", 25..=27) => 13,
        ("", 28..) => 14,
        _ => UNLISTED_SINCE,
    }
}

fn for_type(form: Form) -> i64 {
    use DType::*;
    match form {
        Form::Optional => 8,
        Form::Element(F8E4M3Fn | F8E4M3Fnuz | F8E5M2 | F8E5M2Fnuz) => 9,
        Form::Element(U4 | I4) => 10,
        Form::Element(F4E2M1) => 11,
        Form::Element(F8E8M0) => 12,
        Form::Element(U2 | I2) => 13,
        Form::Element(F6E2M3 | F6E3M2) => 14,
        Form::Element(Other(_)) => i64::MAX,
        _ => UNLISTED_SINCE,
    }
}

fn for_structure(model: &Model) -> Vec<i64> {
    let mut versions = Vec::new();
    for function in &model.functions {
        versions.push(match &function.signature {
            signature if !signature.overload.is_empty() || !model[function.body].value_info.is_empty() => 10,
            signature if !signature.attributes.is_empty() => 9,
            _ => 8,
        });
    }
    versions.extend((!model.header.notes.opaque().is_empty()).then_some(i64::MAX));
    for graph in model.roots().flat_map(|root| model.nested_graphs(root)) {
        let ports = model[graph].inputs().iter().chain(model[graph].outputs()).map(|port| &port.info);
        let infos = ports.chain(model[graph].value_info.iter().map(|(_, info)| info)).map(|info| &info.notes);
        let nodes = model.nodes(graph).map(|node| &model[node].notes);
        versions.extend(infos.chain(nodes).chain([&model[graph].notes]).map(for_notes));
        versions.extend(model.initializers(graph).filter_map(|value| match model[value].initializer()? {
            Initializer::Dense(stored) => Some(for_notes(&stored.notes)),
            Initializer::Sparse(_) => Some(6),
        }));
    }
    versions
}

/// Fields that this crate only carries along may be of any version.
fn for_notes(notes: &Notes) -> i64 {
    match (notes.opaque(), notes.metadata()) {
        ([], []) => UNLISTED_SINCE,
        ([], _) => 10,
        _ => i64::MAX,
    }
}
