//! Converting a model's float32 arithmetic and weights to float16.
//!
//! [`demand`] and [`risk`] follow the [`flow`] of floats, backward and forward, to those that must not be rounded.
//! From that [`needs`] says which precision each node must have, [`placement`] settles the others, and [`casts`] joins
//! the two.

mod casts;
mod demand;
mod flow;
mod needs;
mod placement;
mod risk;

use indexmap::IndexMap;
use serde::Serialize;

pub(crate) use self::casts::with_interface_of;
use self::casts::{halved, redeclare, supply};
pub use self::needs::Kept;
use self::placement::Placement;
use super::constants;
use crate::error::Result;
use crate::infer::{self, Facts};
use crate::ir::{Model, NodeId};
use crate::passes::{Level, Options, optimize};
use crate::rewrite::Record;
use crate::tensor::{DType, Tensor};

/// What [`to_half`] should do.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct HalfOptions {
    /// Makes the model's float32 inputs and outputs float16 too.
    pub interface: bool,
    /// Nodes that stay in float32. See [`Model::find_nodes`] for what a name may be.
    pub keep: Vec<String>,
}

/// What [`to_half`] did.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Halving {
    /// The nodes that now compute in float16.
    pub converted: usize,
    /// The nodes that stay in float32, by reason.
    pub kept: IndexMap<Kept, usize>,
    /// The Casts that were added.
    pub casts: usize,
}

/// Converts what is safe and worth converting, and joins the two precisions with as few Casts as possible.
///
/// # Errors
/// A name in `options.keep` matches no node.
pub fn to_half(model: &mut Model, options: &HalfOptions) -> Result<Halving> {
    let placement = Placement::of(model, options)?;
    let mut halving = Halving::default();
    for (node, kept) in placement.nodes() {
        match kept {
            Some(reason) => *halving.kept.entry(reason).or_default() += 1,
            None => {
                halving.converted += 1;
                retype_result(model, node)?;
            }
        }
    }
    for &value in &placement.floats {
        let is_half = placement.is_made_in_half(model, value);
        let readers = placement.readers_in(model, value, !is_half);
        if !readers.is_empty() {
            halving.casts += usize::from(model[value].constant().is_none());
            supply(model, value, &readers, if is_half { DType::F32 } else { DType::F16 })?;
        }
    }
    if options.interface {
        redeclare_interface(model, &placement);
    }
    constants::allow_unlisted(model);
    model.make_names_unique();
    infer::mend_declarations(model, &Facts::of(model));
    Ok(halving)
}

/// The nodes that [`to_half`] would convert.
pub(crate) fn halved_nodes(model: &Model, options: &HalfOptions) -> Result<Vec<NodeId>> {
    Ok(Placement::of(model, options)?.nodes().filter(|(_, kept)| kept.is_none()).map(|(node, _)| node).collect())
}

/// Optimizes and converts. Constants are folded before, in float32, and operators are fused after, when it is known
/// which types they need kernels for.
pub fn optimize_to_half(model: &mut Model, passes: &Options, half: &HalfOptions) -> Result<(Record, Halving)> {
    let mut record = optimize(model, &Options { level: passes.level.min(Level::Basic), ..passes.clone() })?;
    let halving = to_half(model, half)?;
    if passes.level > Level::Basic && record.refutation.is_none() {
        let fusions = optimize(model, passes)?;
        record.refutation = fusions.refutation;
        record.refutation.iter_mut().for_each(|refutation| refutation.rewrite += record.rewrites.len());
        record.rewrites.extend(fusions.rewrites);
        record.declines = fusions.declines;
    }
    Ok((record, halving))
}

/// Declares the float32 inputs and outputs as float16. An input with a default stays as its default is.
fn redeclare_interface(model: &mut Model, placement: &Placement) {
    let main = model.main();
    let inputs = model[main].inputs().iter().map(|port| placement.is_made_in_half(model, port.value()));
    let is_converted: Vec<bool> = inputs.chain(model[main].outputs().iter().map(|_| true)).collect();
    let ports = model[main].infos_mut().zip(is_converted).filter(|&(_, is_converted)| is_converted);
    ports.for_each(|(info, _)| redeclare(info, DType::F32, DType::F16));
}

/// Most operators take their result's type from their operands. These two have it in an attribute.
fn retype_result(model: &mut Model, node: NodeId) -> Result<()> {
    let op = model[node].op();
    if op.is("Cast") {
        model.set_attribute(node, "to", i64::from(DType::F16.code()));
    } else if op.is("ConstantOfShape") {
        let fill = halved(op.attributes.tensor("value")?.unwrap_or(&Tensor::vector([0f32])))?;
        model.set_attribute(node, "value", fill);
    }
    Ok(())
}
