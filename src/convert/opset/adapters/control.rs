//! Changes to constants and to the operators that run a subgraph.

use super::{Adapter, Draft, need};
use crate::error::{Result, unsupported};

pub(super) const ADAPTERS: &[Adapter] = &[
    Adapter::new("constant-forms", &[("Constant", 9), ("Constant", 11), ("Constant", 12)]).down(constant),
    Adapter::new("branch-shapes", &[("If", 11)]).down(branch_shapes),
    Adapter::new("loop-state", &[("Loop", 11)]).down(loop_state),
    Adapter::new("scan-axes", &[("Scan", 11)]).down(scan_axes),
];

/// An initializer holds any type in any opset.
fn constant(d: &mut Draft) -> Result<()> {
    if d.call.attributes.tensor("value")?.is_some_and(|value| d.opset() >= 9 || value.dtype().is_float()) {
        return Ok(());
    }
    let value = d.call.evaluate()?.pop().ok_or_else(|| unsupported!("it has no value"))?;
    let value = d.constant(value);
    d.replace_by(value)
}

fn branch_shapes(d: &mut Draft) -> Result<()> {
    let (model, facts, attributes) = (d.model, d.facts, d.call.attributes);
    let outputs = |name| -> Result<_> {
        let branch = attributes.graph(name)?;
        Ok(branch.into_iter().flat_map(|branch| model[branch].outputs()).map(|port| facts.get(port.value())))
    };
    for (then, otherwise) in outputs("then_branch")?.zip(outputs("else_branch")?) {
        let agree = then.shape.is_some() && then.shape == otherwise.shape;
        need!(agree, "before opset 11 its branches must agree in shape, but they give {then} and {otherwise}");
    }
    Ok(())
}

fn loop_state(d: &mut Draft) -> Result<()> {
    need!(d.inputs.len() > 2, "before opset 11 it must carry at least one value");
    Ok(())
}

fn scan_axes(d: &mut Draft) -> Result<()> {
    for name in ["scan_input_axes", "scan_output_axes"] {
        let axes = d.call.attributes.ints(name)?.unwrap_or_default();
        need!(axes.iter().all(|&axis| axis >= 0), "`{name}` may be negative only from opset 11");
    }
    Ok(())
}
