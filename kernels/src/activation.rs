//! Element-wise functions that follow a product or a convolution.

use super::math;
use super::rows::Rows;
use super::simd::{Isa, Kernel, Vector, inlined};

/// A function applied to each element. The parameters are those of the ONNX operator of the same name.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's formula defines its fields")]
pub enum Activation {
    /// `x`
    #[default]
    Identity,
    /// `max(x, 0)`
    Relu,
    /// `alpha * x` below zero, else `x`
    LeakyRelu { alpha: f32 },
    /// `x` above `alpha`, else zero
    ThresholdedRelu { alpha: f32 },
    /// `min(max(x, min), max)`; a bound that is NaN does not apply
    Clip { min: f32, max: f32 },
    /// `alpha * x + beta`, clipped to `[0, 1]`
    HardSigmoid { alpha: f32, beta: f32 },
    /// `x * HardSigmoid(x)`, with `alpha` 1/6 and `beta` 1/2
    HardSwish,
    /// `1 / (1 + exp(-x))`
    Sigmoid,
    /// `tanh(x)`
    Tanh,
    /// `alpha * tanh(beta * x)`
    ScaledTanh { alpha: f32, beta: f32 },
    /// `alpha * (exp(x) - 1)` below zero, else `x`
    Elu { alpha: f32 },
    /// `gamma * Elu(x)`
    Selu { alpha: f32, gamma: f32 },
    /// `alpha * (exp(x / alpha) - 1)` below zero, else `x`
    Celu { alpha: f32 },
    /// `ln(1 + exp(x))`
    Softplus,
    /// `alpha * Softplus(beta * x)`
    ParametricSoftplus { alpha: f32, beta: f32 },
    /// `x / (1 + |x|)`
    Softsign,
    /// `x * Sigmoid(alpha * x)`; with `alpha` 1 this is SiLU, or Swish
    QuickGelu { alpha: f32 },
    /// `x * (1 + erf(x / sqrt(2))) / 2`
    Gelu,
    /// `x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2`
    GeluTanh,
    /// `exp(x)`
    Exp,
    /// `erf(x)`
    Erf,
}

impl Activation {
    /// Writes the function of each input to `output`. Panics if the lengths differ.
    pub fn apply(self, input: &[f32], output: &mut [f32], isa: Isa) {
        isa.dispatch(Activate(self, Rows::new(input, output, input.len())));
    }

    /// Replaces each value with its function.
    pub fn apply_in_place(self, values: &mut [f32], isa: Isa) {
        isa.dispatch(Activate(self, Rows::in_place(values, values.len())));
    }

    /// The bounds, if the function does nothing but clamp.
    pub(super) fn as_clamp(self) -> Option<(f32, f32)> {
        match self {
            Activation::Identity => Some((f32::NEG_INFINITY, f32::INFINITY)),
            Activation::Relu => Some((0.0, f32::INFINITY)),
            Activation::Clip { min, max } => Some(clip_bounds(min, max)),
            _ => None,
        }
    }
}

/// `f32::max` and `f32::min` replace a NaN bound with the infinite one.
fn clip_bounds(min: f32, max: f32) -> (f32, f32) {
    (min.max(f32::NEG_INFINITY), max.min(f32::INFINITY))
}

pub(super) struct Activate<'a>(pub Activation, pub Rows<'a>);

impl Kernel for Activate<'_> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        activate::<V>(self.0, self.1);
    }
}

pub(super) fn activate<V: Vector>(activation: Activation, rows: Rows<'_>) {
    macro_rules! map {
        (|$x:ident| $formula:expr) => {
            V::outlined(inlined!(move || for row in rows {
                row.map(inlined!(|$x: V, _| $formula));
            }))
        };
    }
    match activation {
        Activation::Identity => map!(|x| x),
        Activation::Relu => map!(|x| x.at_least(V::splat(0.0))),
        Activation::LeakyRelu { alpha } => map!(|x| below_zero(x, x * V::splat(alpha))),
        Activation::ThresholdedRelu { alpha } => map!(|x| V::select(V::splat(alpha).less_than(x), x, V::splat(0.0))),
        Activation::Clip { min, max } => {
            let (low, high) = clip_bounds(min, max);
            map!(|x| x.at_least(V::splat(low)).at_most(V::splat(high)));
        }
        Activation::HardSigmoid { alpha, beta } => map!(|x| hard_sigmoid(x, alpha, beta)),
        Activation::HardSwish => map!(|x| hard_swish(x)),
        Activation::Sigmoid => map!(|x| math::sigmoid(x)),
        Activation::Tanh => map!(|x| math::tanh(x)),
        Activation::ScaledTanh { alpha, beta } => map!(|x| V::splat(alpha) * math::tanh(V::splat(beta) * x)),
        Activation::Elu { alpha } => map!(|x| below_zero(x, V::splat(alpha) * math::exp_m1(x))),
        Activation::Selu { alpha, gamma } => {
            map!(|x| V::splat(gamma) * below_zero(x, V::splat(alpha) * math::exp_m1(x)))
        }
        Activation::Celu { alpha } => map!(|x| below_zero(x, V::splat(alpha) * math::exp_m1(x / V::splat(alpha)))),
        Activation::Softplus => map!(|x| math::softplus(x)),
        Activation::ParametricSoftplus { alpha, beta } => {
            map!(|x| V::splat(alpha) * math::softplus(V::splat(beta) * x))
        }
        Activation::Softsign => map!(|x| x / (V::splat(1.0) + x.abs())),
        Activation::QuickGelu { alpha } => map!(|x| x * math::sigmoid(V::splat(alpha) * x)),
        Activation::Gelu => map!(|x| x * math::normal_cdf(x)),
        Activation::GeluTanh => map!(|x| gelu_tanh(x)),
        Activation::Exp => map!(|x| math::exp(x)),
        Activation::Erf => map!(|x| math::erf(x)),
    }
}

/// `negative` where `x` is below zero, else `x`.
#[inline(always)]
fn below_zero<V: Vector>(x: V, negative: V) -> V {
    V::select(x.less_than(V::splat(0.0)), negative, x)
}

#[inline(always)]
fn hard_sigmoid<V: Vector>(x: V, alpha: f32, beta: f32) -> V {
    x.mul_add(V::splat(alpha), V::splat(beta)).at_least(V::splat(0.0)).at_most(V::splat(1.0))
}

#[inline(always)]
pub(super) fn hard_swish<V: Vector>(x: V) -> V {
    x * hard_sigmoid(x, 1.0 / 6.0, 0.5)
}

/// Uses `(1 + tanh(u)) / 2 = sigmoid(2u)`, which does not cancel in the negative tail.
#[inline(always)]
fn gelu_tanh<V: Vector>(x: V) -> V {
    const SCALE: f32 = std::f32::consts::FRAC_2_SQRT_PI * std::f32::consts::SQRT_2;
    x * math::sigmoid(x * (x * x).mul_add(V::splat(0.044715 * SCALE), V::splat(SCALE)))
}
