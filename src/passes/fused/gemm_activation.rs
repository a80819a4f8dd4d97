//! ```text
//! y = LeakyRelu<alpha = 0.2>(Gemm(a, b, c))
//!   =>   y = com.microsoft.FusedGemm<activation = "LeakyRelu", activation_alpha = 0.2>(a, b, c)
//! ```
//!
//! The activation is applied before the result leaves the kernel. Gemm's own attributes carry over. The
//! activation's are all written out, because FusedGemm has no defaults for them.
//!
//! ONNX Runtime has a FusedGemm kernel for float only, and for some activations.

use super::check_not_quantized;
use crate::ir::Operator;
use crate::ops::GEMM_ACTIVATIONS;
use crate::passes::guards::check_float_only;
use crate::rewrite::{Answer, Node, Pass, Rule, require};

pub const PASS: Pass = Pass::rounding(
    "gemm-activation",
    "Fuses Gemm and a following activation into FusedGemm",
    &[Rule::on(GEMM_ACTIVATIONS, fuse)],
)
.for_onnx_runtime();

fn fuse(activation: Node) -> Answer {
    let product = activation.input(0)?;
    let gemm = product.made_by("Gemm")?;
    check_float_only("FusedGemm", product)?;
    require!(product.rank()? == 2, "FusedGemm takes matrices, and {product} has rank {}", product.rank()?);
    check_not_quantized(gemm)?;

    let mut fused = Operator::new("com.microsoft.FusedGemm");
    fused.attributes = gemm.op().attributes.clone();
    fused.attributes.set("activation", activation.op().op_type.as_str());
    let call = activation.call()?;
    for (parameter, _) in call.op.defaults {
        fused.attributes.set(&format!("activation_{parameter}"), call.float(parameter)?);
    }
    let mut patch = activation.patch();
    let result = patch.absorb([gemm]).node(fused, gemm.inputs());
    patch.finish(result)
}
