//! Activation functions, Clip among them.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::arithmetic::fold_inputs;
use super::{binary_op, broadcast_fact, float_unary, integer_unary, legacy_op, unary_op};
use crate::ops::Fallback::Float;
use crate::ops::Trait::{
    Compares, Exact, Grows, Idempotent, RoundsOnce, Selects, StaysFinite, StaysSmall, Uncommon, Unsigned,
};
use crate::ops::claims::axes;
use crate::ops::compute::support::*;
use crate::ops::expansions;
use graphwright_kernels::Activation;

const fn activation_op(name: &'static str, since: i64) -> Op {
    unary_op(name, since).evaluate(evaluate)
}

const fn gated_op(name: &'static str, since: i64) -> Op {
    Op::new(name, since).inputs(2, 2).axes(axes::broadcast).infer(infer_gated).evaluate(gated).expand(expansions::gated)
}

const UNIT_ALPHA: &[(&str, Fallback)] = &[("alpha", Float(1.0))];
const EXACT_GELU: &[(&str, Fallback)] = &[("approximate", Fallback::String("none"))];
const CLIP: Op = unary_op("Clip", 1).traits(&[Exact, Selects, StaysFinite]).evaluate(clip);

pub(in crate::ops) const OPS: &[Op] = &[
    activation_op("Celu", 12).traits(&[StaysFinite]).defaults(UNIT_ALPHA).expand(expansions::celu),
    activation_op("Elu", 1).traits(&[StaysFinite]).defaults(UNIT_ALPHA),
    activation_op("Erf", 9).traits(&[StaysFinite, StaysSmall]).range(-1.0, 1.0),
    activation_op("Exp", 1).traits(&[Grows, Unsigned]),
    activation_op("Gelu", 20).traits(&[StaysFinite]).defaults(EXACT_GELU).expand(expansions::gelu),
    activation_op("HardSigmoid", 1)
        .traits(&[StaysFinite])
        .range(0.0, 1.0)
        .defaults(&[("alpha", Float(0.2)), ("beta", Float(0.5))]),
    activation_op("HardSwish", 14).traits(&[StaysFinite]).expand(expansions::hard_swish),
    activation_op("LeakyRelu", 1).traits(&[RoundsOnce, StaysFinite]).defaults(&[("alpha", Float(0.01))]),
    activation_op("Selu", 1).traits(&[StaysFinite]).defaults(&[("alpha", Float(1.6732)), ("gamma", Float(1.0507))]),
    activation_op("Selu", 6)
        .traits(&[StaysFinite])
        .defaults(&[("alpha", Float(1.673_263_2)), ("gamma", Float(1.050_701))]),
    activation_op("Sigmoid", 1).traits(&[StaysFinite, StaysSmall, Unsigned]).range(0.0, 1.0),
    activation_op("Softplus", 1).traits(&[StaysFinite, Unsigned]),
    activation_op("Softsign", 1).traits(&[StaysFinite]).range(-1.0, 1.0),
    activation_op("Swish", 24).traits(&[StaysFinite, Uncommon]).defaults(UNIT_ALPHA).expand(expansions::swish),
    activation_op("Tanh", 1).traits(&[StaysFinite, StaysSmall]).range(-1.0, 1.0),
    activation_op("ThresholdedRelu", 10)
        .traits(&[Exact, Compares, StaysFinite])
        .defaults(UNIT_ALPHA)
        .expand(expansions::thresholded_relu),
    unary_op("Relu", 1).traits(&[Exact, Idempotent, StaysFinite]).infer(infer_relu).evaluate(relu),
    unary_op("Mish", 18)
        .traits(&[StaysFinite, Uncommon])
        .expand(expansions::mish)
        .evaluate(|call| float_unary(call, &|x| x * libm::tanh(softplus(x)))),
    unary_op("Shrink", 9).traits(&[Compares]).defaults(&[("bias", Float(0.0)), ("lambd", Float(0.5))]).evaluate(shrink),
    CLIP,
    CLIP.since(6).defaults(&[("min", Float(f32::MIN)), ("max", Float(f32::MAX))]),
    CLIP.since(11).inputs(1, 3).infer(infer_clip),
    legacy_op("PRelu").traits(&[RoundsOnce]).infer(like_input),
    binary_op("PRelu", 7)
        .traits(&[RoundsOnce, StaysFinite])
        .infer(|call| Ok(vec![broadcast_fact(call)?]))
        .evaluate(prelu),
    gated_op("GeGLU", 29).defaults(EXACT_GELU),
    gated_op("SwiGLU", 28).defaults(UNIT_ALPHA),
];

/// The bounds of a `Clip`. An absent one stands for the element type's most extreme finite value.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Clip {
    /// The lower bound.
    pub min: Option<f64>,
    /// The upper bound, which wins if it is the smaller one.
    pub max: Option<f64>,
}

impl Clip {
    /// Fails if a bound is not a constant.
    pub fn of(call: &Call) -> Result<Clip> {
        let bound = |name, slot| match call.opset {
            ..11 => Ok(call.attributes.float(name)?.map(f64::from)),
            _ => call.optional_tensor(slot)?.map(float_scalar).transpose(),
        };
        Ok(Clip { min: bound("min", 1)?, max: bound("max", 2)? })
    }
}

/// The kernel activation that does what the call would do in `float`. The element type is for the caller to check.
pub fn activation_of(call: &Call) -> Option<Activation> {
    if let Some(activation) = call.op.activation {
        return activation(call).filter(|_| call.optional(1).is_none());
    }
    let float = |name| call.float(name).ok();
    Some(match call.op.name {
        "Clip" => {
            let Clip { min, max } = Clip::of(call).ok()?;
            let largest = widest_bound(call).min(f32::MAX.into());
            Activation::Clip { min: min.unwrap_or(-largest) as f32, max: max.unwrap_or(largest) as f32 }
        }
        "Celu" => Activation::Celu { alpha: float("alpha")? },
        "Erf" => Activation::Erf,
        "Exp" => Activation::Exp,
        "Gelu" => gelu_of(call).ok()?,
        "Swish" => Activation::QuickGelu { alpha: float("alpha")? },
        "Selu" => Activation::Selu { alpha: float("alpha")?, gamma: float("gamma")? },
        "HardSigmoid" => Activation::HardSigmoid { alpha: float("alpha")?, beta: float("beta")? },
        name @ ("Elu" | "LeakyRelu" | "ThresholdedRelu") => fused_activation(name, &[float("alpha")?]).ok()?,
        name => fused_activation(name, &[]).ok()?,
    })
}

/// The activation of a call that first adds its second input.
pub(crate) fn biased_activation_of(call: &Call) -> Option<Activation> {
    call.optional(1).and(call.op.activation?(call))
}

/// The activation that a fused or recurrent operator names in an attribute, with its parameters in ONNX's order.
pub fn fused_activation(name: &str, parameters: &[f32]) -> Result<Activation> {
    Ok(match (name, parameters) {
        ("Relu", _) => Activation::Relu,
        ("Sigmoid", _) => Activation::Sigmoid,
        ("Tanh", _) => Activation::Tanh,
        ("Softplus", _) => Activation::Softplus,
        ("Softsign", _) => Activation::Softsign,
        ("HardSwish", _) => Activation::HardSwish,
        ("Elu", &[alpha, ..]) => Activation::Elu { alpha },
        ("LeakyRelu", &[alpha, ..]) => Activation::LeakyRelu { alpha },
        ("ThresholdedRelu", &[alpha, ..]) => Activation::ThresholdedRelu { alpha },
        ("Clip", &[min, max, ..]) => Activation::Clip { min, max },
        ("HardSigmoid", &[alpha, beta, ..]) => Activation::HardSigmoid { alpha, beta },
        ("ScaledTanh", &[alpha, beta, ..]) => Activation::ScaledTanh { alpha, beta },
        ("ParametricSoftplus", &[alpha, beta, ..]) => Activation::ParametricSoftplus { alpha, beta },
        ("Selu", &[alpha, gamma, ..]) => Activation::Selu { alpha, gamma },
        _ => return Err(unsupported!("there is no activation `{name}` with {} parameters", parameters.len())),
    })
}

fn gelu_of(call: &Call) -> Result<Activation> {
    match call.string("approximate")? {
        "none" => Ok(Activation::Gelu),
        "tanh" => Ok(Activation::GeluTanh),
        other => Err(invalid!("`{other}` is not an approximation of Gelu")),
    }
}

/// The definition of each activation. NaN and the sign of zero pass through a clamp, as in ONNX Runtime.
pub(in crate::ops) fn activate(activation: Activation, x: f64) -> f64 {
    let wide = f64::from;
    let elu = |alpha: f32, scaled: f64| if x < 0.0 { wide(alpha) * libm::expm1(scaled) } else { x };
    match activation {
        Activation::Identity => x,
        Activation::Relu => clamp(x, 0.0, f64::INFINITY),
        Activation::LeakyRelu { alpha } if x < 0.0 => wide(alpha) * x,
        Activation::LeakyRelu { .. } => x,
        Activation::ThresholdedRelu { alpha } if x > wide(alpha) => x,
        Activation::ThresholdedRelu { .. } => 0.0,
        Activation::Clip { min, max } => clamp(x, wide(min), wide(max)),
        Activation::HardSigmoid { alpha, beta } => clamp(wide(alpha) * x + wide(beta), 0.0, 1.0),
        Activation::HardSwish => x * clamp(x / 6.0 + 0.5, 0.0, 1.0),
        Activation::Sigmoid => sigmoid(x),
        Activation::Tanh => libm::tanh(x),
        Activation::ScaledTanh { alpha, beta } => wide(alpha) * libm::tanh(wide(beta) * x),
        Activation::Elu { alpha } => elu(alpha, x),
        // These two are sums of a positive and a negative part, which turns -0 into 0.
        Activation::Selu { alpha, gamma } => wide(gamma) * elu(alpha, x) + 0.0,
        Activation::Celu { alpha } => elu(alpha, x / wide(alpha)) + 0.0,
        Activation::Softplus => softplus(x),
        Activation::ParametricSoftplus { alpha, beta } => wide(alpha) * softplus(wide(beta) * x),
        Activation::Softsign => x / (1.0 + x.abs()),
        Activation::QuickGelu { alpha } => x * sigmoid(wide(alpha) * x),
        Activation::Gelu => 0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2),
        Activation::GeluTanh => {
            0.5 * x * (1.0 + libm::tanh(FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044715 * x * x * x)))
        }
        Activation::Exp => libm::exp(x),
        Activation::Erf => libm::erf(x),
        other => unreachable!("no operator is read as {other:?}"),
    }
}

fn clamp<T: PartialOrd>(x: T, min: T, max: T) -> T {
    let raised = if x < min { min } else { x };
    if raised > max { max } else { raised }
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + libm::exp(-x))
}

fn softplus(x: f64) -> f64 {
    x.max(0.0) + libm::log1p(libm::exp(-x.abs()))
}

fn evaluate(call: &Call) -> Result<Vec<Tensor>> {
    let activation = activation_of(call).ok_or_else(|| invalid!("an attribute has a wrong type or value"))?;
    float_unary(call, &|x| activate(activation, x))
}

fn infer_relu(call: &Call) -> Result<Vec<Fact>> {
    Ok(vec![with_symbolic_elements(call, call.input(0)?.without_content(), |x| {
        Some(x[0].as_ref()?.max_with(&Dim::ZERO))
    })])
}

fn relu(call: &Call) -> Result<Vec<Tensor>> {
    if call.tensor(0)?.dtype().is_integer() {
        return integer_unary(call, &|x| x.max(0));
    }
    Ok(vec![map_floats(call.tensor(0)?, |x| clamp(x, 0.0, f64::INFINITY))?])
}

fn shrink(call: &Call) -> Result<Vec<Tensor>> {
    let (bias, threshold) = (f64::from(call.float("bias")?), f64::from(call.float("lambd")?));
    float_unary(call, &|x| match x {
        _ if x < -threshold => x + bias,
        _ if x > threshold => x - bias,
        _ => 0.0,
    })
}

fn infer_clip(call: &Call) -> Result<Vec<Fact>> {
    let output = Fact::new(shared_dtype(call, 0..3)?, call.input(0)?.shape.clone());
    Ok(vec![with_symbolic_elements(call, output, |operands| {
        let mut x = operands[0].clone()?;
        if call.optional(1).is_some() {
            x = x.max_with(operands[1].as_ref()?);
        }
        if call.optional(2).is_some() {
            x = x.min_with(operands[2].as_ref()?);
        }
        Some(x)
    })])
}

/// The magnitude of a bound that a Clip omits. Before opset 11 it is a float attribute, whatever the element type.
fn widest_bound(call: &Call) -> f64 {
    match call.optional(0).and_then(|x| x.dtype).filter(|_| call.opset >= 11) {
        Some(DType::F16) => half::f16::MAX.to_f64(),
        Some(DType::BF16) => half::bf16::MAX.to_f64(),
        Some(DType::F64) => f64::MAX,
        _ => f32::MAX.into(),
    }
}

fn clip(call: &Call) -> Result<Vec<Tensor>> {
    let x = call.tensor(0)?;
    shared_dtype(call, 0..3)?;
    if x.dtype().is_integer() && call.opset >= 11 {
        let bound = |slot, otherwise| match call.optional_tensor(slot)?.map(integers).transpose()?.as_deref() {
            None => Ok(otherwise),
            Some(&[bound]) => Ok(bound),
            Some(_) => Err(invalid!("a bound must be one number")),
        };
        let (min, max) = (bound(1, i128::MIN)?, bound(2, i128::MAX)?);
        return integer_unary(call, &|x| clamp(x, min, max));
    }
    let largest = widest_bound(call);
    let Clip { min, max } = Clip::of(call)?;
    let (min, max) = (min.unwrap_or(-largest), max.unwrap_or(largest));
    Ok(vec![map_floats(x, |x| clamp(x, min, max))?])
}

fn prelu(call: &Call) -> Result<Vec<Tensor>> {
    let integer = |x: i128, slope| Some(if x < 0 { x.wrapping_mul(slope) } else { x });
    fold_inputs(call, |x, slope| if x < 0.0 { x * slope } else { x }, integer)
}

fn infer_gated(call: &Call) -> Result<Vec<Fact>> {
    Ok(vec![Fact::new(shared_dtype(call, 0..2)?, call.input(0)?.shape.clone().or(call.input(1)?.shape.clone()))])
}

fn gated(call: &Call) -> Result<Vec<Tensor>> {
    ensure!(call.tensor(0)?.shape() == call.tensor(1)?.shape(), "the gate and the value differ in shape");
    let gate = match call.op.name {
        "GeGLU" => gelu_of(call)?,
        _ => Activation::QuickGelu { alpha: call.float("alpha")? },
    };
    fold_inputs(call, |a, b| activate(gate, a) * b, |_, _| None)
}
