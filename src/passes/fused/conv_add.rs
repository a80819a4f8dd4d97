//! ```text
//! y = Add(Conv(x, w, b), z)   =>   y = com.microsoft.FusedConv(x, w, b, z)
//! ```
//!
//! The kernel accumulates onto `z`, which saves a pass over the result. `conv-activation` then adds a
//! following activation. This runs after the layout pass, on the Convs that it left: ONNX Runtime does not
//! move a FusedConv with a `z` into the blocked layout.
//!
//! `z` must have the result's very shape, since the kernel does not broadcast it. A FusedConv that has an
//! activation cannot take it, because it would be added too early.

use super::check_not_quantized;
use crate::ir::Operator;
use crate::passes::guards::check_float_only;
use crate::rewrite::{Answer, Node, Pass, Rule, require};

pub const PASS: Pass =
    Pass::rounding("conv-add", "Fuses Conv and a residual Add into FusedConv", &[Rule::on(&["Add", "Sum"], fuse)])
        .for_onnx_runtime();

fn fuse(add: Node) -> Answer {
    add.either(|y, residual| {
        let conv = y.made_by("Conv")?;
        check_float_only("FusedConv", y)?;
        require!(residual.has_shape_of(y), "{residual}, a {}, may not have the shape {}", residual.fact(), y.fact());
        check_not_quantized(conv)?;
        y.private_to(add)?;

        let mut fused = Operator::new("com.microsoft.FusedConv");
        fused.attributes = conv.op().attributes.clone();
        let inputs = [0, 1, 2].map(|slot| conv.optional(slot).map(|input| input.id));
        let mut patch = add.patch();
        let result = patch.absorb([conv]).node(fused, inputs.into_iter().chain([Some(residual.id)]));
        patch.finish(result)
    })
}
