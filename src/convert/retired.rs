//! Successors of the operators that ONNX has deprecated.

use smallvec::smallvec;

use crate::error::{Result, ensure, unsupported};
use crate::ir::{Operator, ValueId, ValueList};
use crate::ops::{Builder, Call};
use crate::tensor::Tensor;

pub(super) fn replace(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    call.check_arity()?;
    let result = match (call.op.name, operands) {
        ("Scatter", _) => {
            builder.node(Operator::new("ScatterElements").with("axis", call.int("axis")?), operands.to_vec())
        }
        ("Upsample", &[Some(x), Some(scales), ..]) => resize(call, x, scales, builder)?,
        _ if call.op.can_expand() => return call.expand(operands, builder),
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
