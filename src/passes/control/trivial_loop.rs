//! ```text
//! y = Loop(0, cond, x) { ... }              =>   x
//! y = Loop(1, true, x) { v' = Relu(v) }     =>   y = Relu(x)
//! ```
//!
//! A loop that never starts returns its initial values. One that runs exactly once is its body, with a
//! leading axis of 1 on each scan output.
//!
//! A loop that never starts stays if a scan output is used, since the shape of that empty result is the
//! runtime's choice.

use crate::ir::{Attributes, GraphId, ValueList};
use crate::rewrite::{Answer, Miss, Node, OrMiss, Pass, Rule, require};
use crate::tensor::{DType, Tensor};

pub const PASS: Pass =
    Pass::exact("trivial-loop", "Removes a Loop that runs once or never", &[Rule::on(&["Loop"], unroll)]);

/// Whether a Loop runs its body at least once, if that is known.
pub fn starts(node: Node) -> Option<bool> {
    let allows = |slot| node.optional(slot).map_or(Some(true), |limit| Some(limit.scalar()? > 0.0));
    match (allows(0), allows(1)) {
        (Some(false), _) | (_, Some(false)) => Some(false),
        (trips, condition) => trips.and(condition),
    }
}

fn unroll(node: Node) -> Answer {
    let body = node.op().attributes.graph("body")?.or_miss()?;
    let initial = node.input_slots().get(2..).unwrap_or_default();
    let signature = &node.model()[body];
    let fits = signature.inputs().len() == 2 + initial.len() && signature.outputs().len() > initial.len();
    require!(fits && initial.iter().all(Option::is_some), "the body of {node} does not fit its inputs");
    match starts(node) {
        Some(false) => {
            let scanned = node.outputs().skip(initial.len()).any(|output| output.is_used());
            require!(!scanned, "{node} never runs, but the shape of its empty scan output is up to the runtime");
            let mut patch = node.patch();
            patch.replace_outputs(node, initial.iter().copied());
            Ok(patch)
        }
        Some(true) if node.input(0)?.scalar() == Some(1.0) => run_once(node, body),
        _ => Err(Miss::NoMatch),
    }
}

fn run_once(node: Node, body: GraphId) -> Answer {
    let (model, mut patch) = (node.model(), node.patch());
    let mut inputs = ValueList::from_slice(node.input_slots());
    inputs.resize(inputs.len().max(2), None);
    for (slot, dtype, value) in [(0, DType::I64, 0.0), (1, DType::Bool, 1.0)] {
        // Runtimes pass these as scalars or as vectors of one, whichever the body declares.
        let declared = model[body].inputs()[slot].info.tensor().and_then(|tensor| tensor.shape.as_ref());
        inputs[slot] =
            Some(patch.constant(Tensor::from_f64s(dtype, &vec![1; declared.map_or(0, Vec::len)], &[value])?));
    }
    let carried = inputs.len() - 2;
    let mut results = patch.inline(model, body, inputs, Attributes::default()).split_off(1);
    for scanned in &mut results[carried..] {
        *scanned = patch.unsqueeze(*scanned, [0]);
    }
    patch.replace_outputs(node, results);
    Ok(patch)
}
