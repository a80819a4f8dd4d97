use super::{is_close, random};
use crate::{Activation, Isa};

pub(super) const ALL: [Activation; 23] = [
    Activation::Identity,
    Activation::Relu,
    Activation::LeakyRelu { alpha: 0.1 },
    Activation::ThresholdedRelu { alpha: 0.5 },
    Activation::Clip { min: -0.5, max: 6.0 },
    Activation::Clip { min: 1.0, max: -1.0 },
    Activation::Clip { min: f32::NAN, max: 0.25 },
    Activation::HardSigmoid { alpha: 0.2, beta: 0.5 },
    Activation::HardSwish,
    Activation::Sigmoid,
    Activation::Tanh,
    Activation::ScaledTanh { alpha: 1.5, beta: 0.5 },
    Activation::Elu { alpha: 1.25 },
    Activation::Selu { alpha: 1.67326, gamma: 1.0507 },
    Activation::Celu { alpha: 2.0 },
    Activation::Softplus,
    Activation::ParametricSoftplus { alpha: 1.5, beta: 0.5 },
    Activation::Softsign,
    Activation::QuickGelu { alpha: 1.702 },
    Activation::Gelu,
    Activation::GeluTanh,
    Activation::Exp,
    Activation::Erf,
];

fn naive(activation: Activation, x: f64) -> f64 {
    let clip = |x: f64, low: f64, high: f64| if x.is_nan() { x } else { x.max(low).min(high) };
    let below_zero = |negative: f64| if x < 0.0 { negative } else { x };
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    let softplus = |x: f64| if x > 40.0 { x } else { x.exp().ln_1p() };
    let wide = f64::from;
    match activation {
        Activation::Identity => x,
        Activation::Relu => below_zero(0.0),
        Activation::LeakyRelu { alpha } => below_zero(wide(alpha) * x),
        Activation::ThresholdedRelu { alpha } if x > wide(alpha) => x,
        Activation::ThresholdedRelu { .. } => 0.0,
        Activation::Clip { min, max } => clip(x, wide(min), wide(max)),
        Activation::HardSigmoid { alpha, beta } => clip(wide(alpha) * x + wide(beta), 0.0, 1.0),
        Activation::HardSwish => x * clip(x / 6.0 + 0.5, 0.0, 1.0),
        Activation::Sigmoid => sigmoid(x),
        Activation::Tanh => x.tanh(),
        Activation::ScaledTanh { alpha, beta } => wide(alpha) * (wide(beta) * x).tanh(),
        Activation::Elu { alpha } => below_zero(wide(alpha) * x.exp_m1()),
        Activation::Selu { alpha, gamma } => wide(gamma) * below_zero(wide(alpha) * x.exp_m1()),
        Activation::Celu { alpha } => below_zero(wide(alpha) * (x / wide(alpha)).exp_m1()),
        Activation::Softplus => softplus(x),
        Activation::ParametricSoftplus { alpha, beta } => wide(alpha) * softplus(wide(beta) * x),
        Activation::Softsign => x / (1.0 + x.abs()),
        Activation::QuickGelu { alpha } => x * sigmoid(wide(alpha) * x),
        Activation::Gelu => x * (1.0 + libm::erf(x / 2f64.sqrt())) / 2.0,
        Activation::GeluTanh => {
            x * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh()) / 2.0
        }
        Activation::Exp => x.exp(),
        Activation::Erf => libm::erf(x),
    }
}

/// The error allowed: relative to the result, or to the input where a factor near zero is only absolutely accurate.
fn tolerance(activation: Activation, x: f64, want: f64) -> f64 {
    let (relative, of_input) = match activation {
        Activation::Exp | Activation::Erf => (1.5e-7, 0.0),
        Activation::Tanh | Activation::Sigmoid => (2.5e-7, 0.0),
        Activation::HardSigmoid { .. } | Activation::HardSwish => (1.5e-7, 1e-7),
        Activation::Gelu | Activation::GeluTanh | Activation::QuickGelu { .. } => (0.0, 2e-7),
        _ => (4e-7, 0.0),
    };
    // Only Exp keeps subnormal results.
    let least = if activation == Activation::Exp { f32::from_bits(1) } else { 2.0 * f32::MIN_POSITIVE };
    relative * want.abs() + of_input * x.abs() + f64::from(least)
}

fn check(inputs: &[f32]) {
    let mut outputs = vec![0.0; inputs.len()];
    for activation in ALL {
        let wants: Vec<f64> = inputs.iter().map(|&x| naive(activation, x.into())).collect();
        for isa in Isa::available() {
            activation.apply(inputs, &mut outputs, isa);
            for ((&x, &got), &want) in inputs.iter().zip(&outputs).zip(&wants) {
                let allowed = if x.is_finite() { tolerance(activation, x.into(), want) } else { 1e-7 * want.abs() };
                assert!(is_close(got, want, allowed), "{activation:?} of {x:e} on {isa}: {got:e}, not {want:e}");
            }
        }
    }
}

/// Checks every `step`th bit pattern of `f32`.
fn check_bit_patterns(step: usize) {
    let inputs: Vec<f32> = (0..=u32::MAX).step_by(step).map(f32::from_bits).collect();
    inputs.chunks(1 << 16).for_each(check);
}

#[test]
fn errors_are_bounded_over_all_magnitudes() {
    check_bit_patterns(1_000_003);
}

#[test]
#[ignore = "slow; run it in release after changing an approximation"]
fn errors_are_bounded_on_a_fine_grid() {
    check_bit_patterns(257);
}

#[test]
fn errors_are_bounded_where_the_functions_bend() {
    for reach in [1.5, 7.0, 100.0] {
        check(&random(1500, 1).iter().map(|x| x * reach).collect::<Vec<_>>());
    }
}

#[test]
fn special_values_and_range_limits() {
    let edges = [0.0, 1.0, 4.0, 6.0, 10.0, 87.33654, 88.72283, f32::MIN_POSITIVE, f32::MAX, f32::INFINITY, f32::NAN];
    check(&edges.iter().flat_map(|x| [x.next_down(), *x, x.next_up()]).flat_map(|x| [x, -x]).collect::<Vec<_>>());
}

#[test]
fn in_place_gives_the_same_and_stops_at_the_end() {
    for isa in Isa::available() {
        for len in 0..35 {
            let original = random(len + 16, 2);
            let (mut in_place, mut apart) = (original.clone(), original.clone());
            Activation::Sigmoid.apply_in_place(&mut in_place[..len], isa);
            Activation::Sigmoid.apply(&original[..len], &mut apart[..len], isa);
            assert_eq!(in_place, apart);
            assert_eq!(in_place[len..], original[len..]);
        }
    }
}

mod small {
    use super::*;

    #[test]
    fn a_slice_that_ends_in_a_partial_vector() {
        let x = random(17, 1);
        let want: Vec<f32> = x.iter().map(|x| x.max(0.0)).collect();
        for isa in Isa::available() {
            let (mut apart, mut in_place) = (vec![f32::NAN; x.len()], x.clone());
            Activation::Relu.apply(&x, &mut apart, isa);
            Activation::Relu.apply_in_place(&mut in_place, isa);
            assert!(apart == want && in_place == want, "{isa}");
        }
    }
}
