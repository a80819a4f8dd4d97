//! Whether ONNX defines each operator of a model at the opset that it imports, and whether ONNX Runtime runs it there.

use std::collections::BTreeSet;
use std::fmt;

use rustc_hash::FxHashSet;
use serde::Serialize;

use super::Target;
use crate::ir::{MICROSOFT, Model, NCHWC, NodeId, Operator, Opsets};
use crate::ops::{self, NEWEST_OPSET};

const ML: &str = "ai.onnx.ml";

/// The operators that ONNX has deprecated, with the opsets in which its checker refuses them.
const RETIRED: [(&str, i64, i64); 5] = [
    ("Upsample", 10, i64::MAX),
    ("Scatter", 11, i64::MAX),
    ("GroupNormalization", 18, 20),
    ("ai.onnx.ml.TreeEnsembleClassifier", 5, i64::MAX),
    ("ai.onnx.ml.TreeEnsembleRegressor", 5, i64::MAX),
];

/// Why a standard runtime need not know an operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Objection {
    /// It works on ONNX Runtime's blocked layout, which depends on the CPU.
    BlockedLayout,
    /// It is in one of ONNX Runtime's domains.
    OnnxRuntime,
    /// It is in ONNX's domains for previews and training, which runtimes may leave out.
    Preview,
    /// It is in a domain of someone's own, and no local function defines it.
    Custom,
    /// It is in a standard domain, but no version of the standard has it.
    NotInStandard,
    /// The standard has it only from a later opset on.
    TooEarly {
        /// The first opset that has it.
        since: i64,
    },
    /// The standard has deprecated it.
    Deprecated {
        /// The opset that did so.
        since: i64,
    },
    /// Its domain has no opset import.
    NotImported,
}

impl fmt::Display for Objection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Objection::BlockedLayout => write!(f, "needs ONNX Runtime and one kind of CPU"),
            Objection::OnnxRuntime => write!(f, "only ONNX Runtime defines it"),
            Objection::Preview => write!(f, "a preview, which runtimes may leave out"),
            Objection::Custom => write!(f, "a custom operator"),
            Objection::NotInStandard => write!(f, "in a standard domain, but not in the standard"),
            Objection::TooEarly { since } => write!(f, "standard only from opset {since}"),
            Objection::Deprecated { since } => write!(f, "deprecated in opset {since}"),
            Objection::NotImported => write!(f, "its domain is not imported"),
        }
    }
}

/// What speaks against an operator under these imports. A newer opset than we know counts as the newest.
pub(crate) fn objection(model: &Model, op: &Operator, opsets: &Opsets) -> Option<Objection> {
    let Some(version) = opsets.version(op.domain()) else { return Some(Objection::NotImported) };
    if model.function(op).is_some() {
        return None;
    }
    match op.domain() {
        "" | ML => {}
        NCHWC => return Some(Objection::BlockedLayout),
        domain if domain.starts_with(MICROSOFT) || domain.starts_with("com.ms.") => {
            return Some(Objection::OnnxRuntime);
        }
        domain if domain.starts_with("ai.onnx.preview") || domain == "ai.onnx.training" => {
            return Some(Objection::Preview);
        }
        _ => return Some(Objection::Custom),
    }
    let retired = RETIRED.iter().find(|(name, first, last)| op.is(name) && (*first..=*last).contains(&version));
    match (retired, ops::first_opset(op)) {
        (Some(&(_, since, _)), _) => Some(Objection::Deprecated { since }),
        (_, None) => Some(Objection::NotInStandard),
        (_, Some(since)) => (since > version.min(NEWEST_OPSET)).then_some(Objection::TooEarly { since }),
    }
}

/// Each node that is not standard, with the version of its domain, in subgraphs and local functions too.
pub(crate) fn objections(model: &Model) -> Vec<(NodeId, Option<i64>, Objection)> {
    let bodies = model.functions.iter().map(|function| (function.body, &function.opsets));
    let mut found = Vec::new();
    for (root, opsets) in std::iter::once((model.main(), &model.header.opsets)).chain(bodies) {
        for node in model.nested_nodes(root) {
            let op = model[node].op();
            found.extend(objection(model, op, opsets).map(|objection| (node, opsets.version(op.domain()), objection)));
        }
    }
    found
}

/// The domains that a model imports, and that neither a node nor a local function belongs to.
pub(crate) fn unused_imports(model: &Model) -> Vec<String> {
    let operators = model.all_nodes().into_iter().map(|node| model[node].op());
    let signatures = model.functions.iter().map(|function| &function.signature);
    let used: FxHashSet<&str> = operators.chain(signatures).map(Operator::domain).chain([""]).collect();
    model.header.opsets.iter().filter(|(domain, _)| !used.contains(domain)).map(|(domain, _)| domain.into()).collect()
}

/// A remark on each thing in a model that is standard, but that ONNX Runtime runs only in an older opset.
pub(crate) fn lost_to_onnx_runtime(model: &Model) -> Vec<String> {
    let operators = model.all_nodes().into_iter().map(|node| model[node].op());
    let lost: BTreeSet<(i64, &str)> = operators
        .filter(|op| model.function(op).is_none() && objection(model, op, &model.header.opsets).is_none())
        .filter_map(|op| Some((Target::OrtCpu.last_opset_of(op)?, op.op_type.as_str())))
        .chain([(Target::OrtCpu.newest_opset(), "models")])
        .filter(|&(last, _)| last < model.opset())
        .collect();
    let runtime = Target::OrtCpu.runtime();
    lost.iter().map(|(last, what)| format!("{runtime} runs {what} only up to opset {last}")).collect()
}
