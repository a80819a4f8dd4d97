//! ```text
//! y = Gelu(x + b)                          =>   y = com.microsoft.BiasGelu(x, b)
//! y = Gelu<approximate = "tanh">(x + b)    =>   y = com.microsoft.FastGelu(x, b)
//! ```
//!
//! The sum is never stored. ONNX Runtime's own `Gelu` and `FastGelu` are taken in too.
//!
//! `b` must be a vector with one element for each of the last axis of `x`.

use super::biased;
use crate::ops::activation_of;
use crate::passes::guards::check_float_kernel;
use crate::rewrite::{Answer, Node, OrMiss, Pass, Rule};
use graphwright_kernels::Activation;

pub const PASS: Pass = Pass::rounding(
    "bias-gelu",
    "Fuses a bias and the Gelu after it into BiasGelu or FastGelu",
    &[Rule::on(&["Gelu", "com.microsoft.Gelu", "com.microsoft.FastGelu"], fuse)],
)
.for_onnx_runtime();

fn fuse(gelu: Node) -> Answer {
    let (add, x, bias) = biased(gelu.input(0)?)?;
    let name = if activation_of(&gelu.call()?).or_miss()? == Activation::Gelu { "BiasGelu" } else { "FastGelu" };
    check_float_kernel(name, x)?;

    let mut patch = gelu.patch();
    let result = patch.absorb([add]).node(format!("com.microsoft.{name}").as_str(), [x, bias]);
    patch.finish(result)
}
