//! ```text
//! n = Gather(Shape(h7), 0), where an earlier value holds that size    =>   the earlier value
//! pads = Cast(Reshape(Transpose(Slice(Reshape(Concat(...))))))        =>   pads = Concat([0, 0], n, [0, 0, 0])
//! ```
//!
//! Inference knows what a shape computation yields as an expression in the model's dimensions. Equal expressions
//! are equal in every run, however they were computed, so each is computed once. A value that is still needed is
//! assembled afresh from what is at hand, if that takes fewer nodes.
//!
//! Sizes are read from the first tensor that has them. A Shape of a later tensor would count as a second reader of
//! it, and block fusions. For the same reason, they are read after the elementwise nodes that follow that tensor.

use super::known_sizes::{KnownSizes, Sizes};
use crate::rewrite::{Answer, Miss, Node, OrMiss, Pass, Patch, Roots, Rule};
use crate::tensor::DType;

pub const PASS: Pass = Pass::exact(
    "shape-arithmetic",
    "Computes each symbolic size once, and by the shortest way",
    &[Rule::remembering(Roots::Any, || {
        let mut known = KnownSizes::default();
        Box::new(move |node| simplify(node, &mut known))
    })],
);

fn simplify(node: Node, known: &mut KnownSizes) -> Answer {
    node.inputs().chain(node.outputs()).for_each(|value| known.note_axes(value, node));
    let output = node.output()?;
    let sizes = Sizes::of(output.fact()).filter(|_| !node.is("Identity") && node.outputs().count() == 1).or_miss()?;
    // Readers leave a late Shape for an early one, so that must not give way to the late one again.
    let is_early = node.is("Shape") && !known.is_late_shape(node);
    match known.equal(&sizes, node) {
        Some(earlier) if is_early && earlier.producer().is_some_and(|shape| known.is_late_shape(shape)) => {}
        Some(earlier) => return node.forward(earlier),
        None => {
            if let Some(patch) = reassemble(node, &sizes, known) {
                return Ok(patch);
            }
        }
    }
    known.note_content(sizes, output, node);
    Err(Miss::NoMatch)
}

/// The shortest way to build the sizes from what is at hand, if it is worth taking.
fn reassemble(node: Node, sizes: &Sizes, known: &KnownSizes) -> Option<Patch> {
    if sizes.dtype != DType::I64 {
        return None;
    }
    let ways = [KnownSizes::gather, KnownSizes::compute, KnownSizes::concatenate];
    let patches = ways.into_iter().filter_map(|way| {
        let mut patch = node.patch();
        let result = way(known, sizes, node, &mut patch)?;
        patch.finish(result).ok()
    });
    let (savings, best) = patches.map(|patch| (node.savings(&patch), patch)).max_by_key(|(savings, _)| *savings)?;
    let picks_from = node.input(0).ok()?.producer().filter(|_| node.is("Gather") || node.is("Slice"));
    let least_savings = match picks_from {
        // The late Shape goes with its last reader, which pays for the first.
        Some(shape) if known.is_late_shape(shape) => -1,
        _ if known.is_late_shape(node) => 0,
        _ => 1,
    };
    (savings >= least_savings).then_some(best)
}
