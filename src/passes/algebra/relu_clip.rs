//! ```text
//! Clip(Relu(x), low, high)   =>   Clip(x, max(low, 0), high)
//! Relu(Clip(x, low, high))   =>   Clip(x, max(low, 0), high)
//! ```
//!
//! Relu is a lower bound of 0, and two lower bounds make one. The bounds must be constants, and the upper
//! one must not be negative.

use crate::ir::Operator;
use crate::ops::Clip;
use crate::rewrite::{Answer, Node, Pass, Rule, Value, require};
use crate::tensor::Tensor;

pub const PASS: Pass = Pass::exact(
    "relu-clip",
    "Merges Relu into a neighbouring Clip",
    &[Rule::on(&["Clip"], relu_first), Rule::on(&["Relu"], clip_first)],
);

fn relu_first(clip: Node) -> Answer {
    let relu = clip.input(0)?.made_by("Relu")?;
    let Clip { min, max, .. } = Clip::of(&clip.call()?)?;
    merge(clip, relu, relu.input(0)?, min, max)
}

fn clip_first(relu: Node) -> Answer {
    let clip = relu.input(0)?.made_by("Clip")?;
    let Clip { min, max, .. } = Clip::of(&clip.call()?)?;
    merge(relu, clip, clip.input(0)?, min, max)
}

fn merge(second: Node, first: Node, data: Value, min: Option<f64>, max: Option<f64>) -> Answer {
    let dtype = data.dtype()?;
    let is_exact = |bound: &f64| if dtype.is_float() { !bound.is_nan() } else { bound.abs() < (1u64 << 53) as f64 };
    require!(min.iter().chain(&max).all(is_exact), "a bound of the Clip is NaN, or too large to compare exactly");
    // Either would change the sign of a zero, and before opset 11 ONNX Runtime refuses bounds that cross.
    require!(min.is_none_or(|min| min != 0.0 || min.is_sign_positive()), "the lower bound of the Clip is -0");
    require!(max.is_none_or(f64::is_sign_positive), "the upper bound of the Clip is negative");
    let min = min.filter(|&min| min > 0.0).unwrap_or(0.0);

    let mut patch = second.patch();
    let result = if second.opset() < 11 {
        let clip = Operator::new("Clip").with("min", min as f32).with("max", max.map_or(f32::MAX, |max| max as f32));
        patch.node(clip, [data])
    } else {
        let low = patch.constant(Tensor::from_f64s(dtype, &[], &[min])?);
        let high = max.map(|max| Tensor::from_f64s(dtype, &[], &[max])).transpose()?.map(|max| patch.constant(max));
        patch.node("Clip", [Some(data.id), Some(low), high])
    };
    patch.absorb([first]);
    patch.finish(result)
}
