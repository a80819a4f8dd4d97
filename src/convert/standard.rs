//! Turning a model that was saved after optimization back into standard ONNX.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{expand, unblock};
use crate::error::{Error, Result};
use crate::infer::{Facts, after_disputed_sizes, withdraw_disputed_sizes};
use crate::ir::{Model, NodeId, canonical_domain};
use crate::passes::{self, Level};
use crate::rewrite::{Decline, Record};
use crate::target::{BlockSize, block_size, objections, record_block_size, unused_imports};

/// The opset of a model that has none, because all of its operators are ONNX Runtime's.
const DEFAULT_OPSET: i64 = 17;

/// How [`to_standard`] works.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StandardOptions {
    /// The block size of a blocked model that does not record it. By default its shapes and weights tell, or this CPU.
    pub block_size: Option<usize>,
    /// Whether the passes of level `basic` clean up afterwards. They do by default.
    pub tidy: bool,
}

impl Default for StandardOptions {
    fn default() -> StandardOptions {
        StandardOptions { block_size: None, tidy: true }
    }
}

/// What [`to_standard`] did.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Repair {
    /// The nodes that were replaced, counted by operator.
    pub replaced: BTreeMap<String, usize>,
    /// The block size in which a blocked layout was read.
    pub block_size: Option<BlockSize>,
    /// The domains that are no longer imported.
    pub dropped_imports: Vec<String>,
}

/// Expands fused operators, undoes the blocked layout, and drops the imports that nothing uses.
///
/// # Errors
/// [`Error::Unsupported`] names every operator that cannot be expanded, and why. The model is then unchanged.
pub fn to_standard(model: &mut Model, options: &StandardOptions) -> Result<Repair> {
    let mut fixed = model.clone();
    let mut repair = Repair::default();
    let found = objections(model);
    for &(node, ..) in &found {
        *repair.replaced.entry(model[node].op().to_string()).or_default() += 1;
    }
    fixed.header.opsets.import("", DEFAULT_OPSET);

    // An expansion depends on types and ranks, which a function's body has only once it is inlined.
    let is_in_function = |node: NodeId| model.scopes(model[node].graph()).last() != Some(model.main());
    if found.iter().any(|&(node, ..)| is_in_function(node)) {
        passes::optimize(&mut fixed, &only("inline-functions"))?;
    }
    // The IR version stays, since the optimizer lists the weights as inputs again.
    if fixed.header.ir_version < crate::ir::UNLISTED_SINCE {
        fixed.freeze_defaults();
    }
    repair.block_size = block_size(&fixed, options.block_size)?;
    if let Some(found) = repair.block_size {
        record_block_size(&mut fixed, found)?;
        unblock::unblock(&mut fixed)?;
    }
    check_residuals_would_load(&fixed)?;
    let expanding = passes::Options { custom: vec![expand::PASS], ..only(expand::PASS.name()) };
    let record = passes::optimize(&mut fixed, &expanding)?;
    check_nothing_is_left(&fixed, &record)?;
    if options.tidy {
        passes::optimize(&mut fixed, &passes::Options::at(Level::Basic))?;
    }

    if !found.is_empty() {
        let facts = Facts::of(&fixed);
        withdraw_disputed_sizes(&mut fixed, &facts);
    }

    repair.dropped_imports = unused_imports(&fixed);
    fixed.header.opsets.entries.retain(|(domain, _)| {
        !repair.dropped_imports.iter().any(|unused| unused == canonical_domain(domain.as_deref().unwrap_or("")))
    });
    repair.dropped_imports.retain(|domain| model.header.opsets.version(domain).is_some());
    *model = fixed;
    Ok(repair)
}

fn only(pass: &str) -> passes::Options {
    passes::Options { only: vec![pass.into()], growth_budget: Some(u64::MAX), ..passes::Options::default() }
}

/// ONNX's inference does not hold a fused residual against the other operand, and would once it is an Add.
fn check_residuals_would_load(model: &Model) -> Result<()> {
    let disputed = after_disputed_sizes(model, &Facts::of(model));
    let has_one_disputed_side = |&node: &NodeId| {
        let sides = model[node].input(0).zip(model[node].input(3));
        model[node].op().is("com.microsoft.FusedConv")
            && sides.is_some_and(|(x, residual)| disputed.contains(&x) != disputed.contains(&residual))
    };
    let Some(node) = model.nested_nodes(model.main()).into_iter().find(has_one_disputed_side) else { return Ok(()) };
    Err(Error::Unsupported(format!(
        "cannot expand {}: ONNX's inference gets the size of one operand wrong, so the sum would not load",
        model.describe(node)
    )))
}

fn check_nothing_is_left(model: &Model, record: &Record) -> Result<()> {
    let declined: BTreeMap<NodeId, &Decline> = record.declines.iter().map(|decline| (decline.node, decline)).collect();
    let mut left: BTreeMap<(String, String), Vec<NodeId>> = BTreeMap::new();
    for (node, _, objection) in objections(model) {
        let reason = declined.get(&node).map_or_else(|| objection.to_string(), |decline| decline.reason.clone());
        left.entry((model[node].op().to_string(), reason)).or_default().push(node);
    }
    let lines = left.iter().map(|((op, reason), nodes)| match nodes.len() - 1 {
        0 => format!("{op} `{}` ({reason})", model.label(nodes[0])),
        more => format!("{op} `{}` and {more} more ({reason})", model.label(nodes[0])),
    });
    match left.is_empty() {
        true => Ok(()),
        false => Err(Error::Unsupported(format!("cannot expand {}", lines.collect::<Vec<_>>().join("; ")))),
    }
}
