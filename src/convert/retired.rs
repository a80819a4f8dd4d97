//! Successors of the operators that ONNX has deprecated.

use smallvec::smallvec;

use crate::error::{Result, ensure, invalid, unsupported};
use crate::ir::{Operator, ValueId, ValueList};
use crate::ops::{Builder, Call};
use crate::tensor::Tensor;

pub(super) fn replace(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    call.check_arity()?;
    let operands: Vec<ValueId> = operands.iter().flatten().copied().collect();
    let result = match (call.op.name, operands.as_slice()) {
        ("Scatter", _) => builder.node(Operator::new("ScatterElements").with("axis", call.int("axis")?), operands),
        ("Upsample", &[x, scales]) => resize(call, x, scales, builder)?,
        ("GroupNormalization", &[x, scale, bias]) => group_norm(call, [x, scale, bias], builder)?,
        (name, _) => return Err(unsupported!("there is no conversion from {name} to its successor")),
    };
    Ok(smallvec![Some(result)])
}

fn resize(call: &Call, x: ValueId, scales: ValueId, builder: &mut Builder) -> Result<ValueId> {
    let mode = call.string("mode")?;
    ensure!(matches!(mode, "nearest" | "linear"), "`{mode}` is not a mode of interpolation");
    let op = Operator::new("Resize").with("mode", mode);
    if builder.opset() < 11 {
        return Ok(builder.node(op, [x, scales]));
    }
    let op = op.with("coordinate_transformation_mode", "asymmetric").with("nearest_mode", "floor");
    let region = (builder.opset() < 13).then(|| builder.constant(Tensor::vector([0f32; 0])));
    Ok(builder.node(op, [Some(x), region, Some(scales)]))
}

/// In opset 18 the scale and the bias have one number per group, so each group is one instance.
fn group_norm(call: &Call, [x, scale, bias]: [ValueId; 3], builder: &mut Builder) -> Result<ValueId> {
    let groups = Some(call.int("num_groups")?).filter(|&groups| groups > 0);
    let grouped = builder.reshape(x, [0, groups.ok_or_else(|| invalid!("`num_groups` must be positive"))?, -1]);
    let normalize = Operator::new("InstanceNormalization").with("epsilon", call.float("epsilon")?);
    let inputs = [builder.node(normalize, [grouped, scale, bias]), builder.node("Shape", [x])];
    Ok(builder.node("Reshape", inputs))
}
