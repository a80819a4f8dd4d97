//! Transcendental functions on vectors. Each passes a NaN on, and has the right limit at both infinities.
//!
//! The polynomials are weighted minimax fits, highest power first.

use super::simd::Vector;

/// Adding this pushes the fraction out of the mantissa, which rounds to a whole number.
const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
/// ln(2) in two parts. The first has so few bits that its product with an exponent is exact, even without FMA.
const LN_2_HIGH: f32 = 355.0 / 512.0;
const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;

/// `exp` of anything less is subnormal.
const EXP_MIN: f32 = -87.33654;
/// `exp` of anything less rounds to zero.
const EXP_ZERO: f32 = -104.0;
/// `exp` of anything more overflows.
const EXP_MAX: f32 = 88.72283;

/// `(exp(r) - 1 - r) / r²`, for `|r|` up to `ln(2) / 2`.
const EXP_REMAINDER: [f32; 5] = [0.0013946579, 0.008366659, 0.04166628, 0.16666542, 0.5];
/// `erf(x) / x - 1` in `x²`, for `|x|` up to 1.
const ERF_NEAR_ZERO: [f32; 7] =
    [7.889119e-5, -8.020841e-4, 0.005189535, -0.026854444, 0.112836, -0.37612626, 0.12837917];
/// `ln(1 - erf(x))`, for `x` from 1 to 4.
const LN_ERFC: [f32; 7] =
    [1.6668101e-4, -0.0027606017, 0.021113476, -0.10164015, -0.63978213, -1.1261324, -5.703815e-4];
/// The logarithm of the normal distribution's mass beyond `x`, for `x` from 0 to 6.
const LN_NORMAL_TAIL: [f32; 9] = [
    -9.572019e-7,
    1.580969e-5,
    -7.8074496e-5,
    -2.0784045e-4,
    0.0050287587,
    -0.0364688,
    -0.31827542,
    -0.79788786,
    -std::f32::consts::LN_2,
];
/// `2 * atanh(s) / s` in `s²`, for `|s|` up to 1/3.
const TWICE_ATANH: [f32; 5] = [0.28191537, 0.2795767, 0.40025115, 0.6666631, 2.0];

#[inline(always)]
fn polynomial<V: Vector, const N: usize>(x: V, coefficients: &[f32; N]) -> V {
    let mut sum = V::splat(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, V::splat(coefficient));
    }
    sum
}

/// A whole `n` and a small `q` such that `exp(x) = 2^n * (1 + q)`.
#[inline(always)]
fn split_exp<V: Vector>(x: V) -> (V, V) {
    let n = x.mul_add(V::splat(std::f32::consts::LOG2_E), V::splat(ROUNDER)) - V::splat(ROUNDER);
    let r = n.mul_add(V::splat(-LN_2_LOW), n.mul_add(V::splat(-LN_2_HIGH), x));
    (n, polynomial(r, &EXP_REMAINDER).mul_add(r * r, r))
}

/// `exp(x)` where that is a normal number, or `x` is NaN.
#[inline(always)]
fn exp_in_range<V: Vector>(x: V) -> V {
    let (n, q) = split_exp(x);
    (q + V::splat(1.0)).times_two_to(n)
}

/// `exp(x)` where it cannot overflow. A subnormal result becomes zero, since subnormals slow later arithmetic down.
#[inline(always)]
pub(super) fn exp_non_positive<V: Vector>(x: V) -> V {
    V::select(x.less_than(V::splat(EXP_MIN)), V::splat(0.0), exp_in_range(x))
}

/// A subnormal result is kept, since a Log or a division may follow. It is scaled down from a normal number.
#[inline(always)]
pub(super) fn exp<V: Vector>(x: V) -> V {
    const LIFT: u8 = 32;
    let ((n, q), is_subnormal) = (split_exp(x), || x.less_than(V::splat(EXP_MIN)));
    let lifted = (q + V::splat(1.0)).times_two_to(V::select(is_subnormal(), n + V::splat(LIFT.into()), n));
    let lifted = V::select(x.less_than(V::splat(EXP_ZERO)), V::splat(0.0), lifted);
    let result = lifted * V::select(is_subnormal(), V::splat(1.0 / (1u64 << LIFT) as f32), V::splat(1.0));
    V::select(V::splat(EXP_MAX).less_than(x), V::splat(f32::INFINITY), result)
}

/// `exp(x) - 1` for `x` up to 88, without the cancellation near zero.
#[inline(always)]
pub(super) fn exp_m1<V: Vector>(x: V) -> V {
    let (n, q) = split_exp(x.at_least(V::splat(-20.0)));
    let power = V::splat(1.0).times_two_to(n);
    q.mul_add(power, power - V::splat(1.0))
}

#[inline(always)]
pub(super) fn tanh<V: Vector>(x: V) -> V {
    // From 10 on, the result rounds to 1.
    let magnitude = x.abs().at_most(V::splat(10.0));
    let e = exp_m1(magnitude + magnitude);
    (e / (e + V::splat(2.0))).times_sign_of(x)
}

#[inline(always)]
pub(super) fn sigmoid<V: Vector>(x: V) -> V {
    let (zero, one) = (V::splat(0.0), V::splat(1.0));
    let e = exp_non_positive(zero - x.abs());
    V::select(x.less_than(zero), e, one) / (one + e)
}

/// `ln(1 + exp(x))`, as `max(x, 0) + ln(1 + e)` with `e = exp(-|x|)`, and `ln(1 + e) = 2 * atanh(e / (2 + e))`.
#[inline(always)]
pub(super) fn softplus<V: Vector>(x: V) -> V {
    let e = exp_non_positive(V::splat(0.0) - x.abs());
    let s = e / (e + V::splat(2.0));
    polynomial(s * s, &TWICE_ATANH).mul_add(s, x.at_least(V::splat(0.0)))
}

#[inline(always)]
pub(super) fn erf<V: Vector>(x: V) -> V {
    // From 4 on, the result rounds to 1.
    let magnitude = x.abs().at_most(V::splat(4.0));
    let near = polynomial(magnitude * magnitude, &ERF_NEAR_ZERO).mul_add(magnitude, magnitude);
    let far = V::splat(1.0) - exp_in_range(polynomial(magnitude, &LN_ERFC));
    V::select(magnitude.less_than(V::splat(1.0)), near, far).times_sign_of(x)
}

/// `(1 + erf(x / sqrt(2))) / 2`, for half the cost of [`erf`].
#[inline(always)]
pub(super) fn normal_cdf<V: Vector>(x: V) -> V {
    let tail = exp_in_range(polynomial(x.abs(), &LN_NORMAL_TAIL));
    let tail = V::select(V::splat(6.0).less_than(x.abs()), V::splat(0.0), tail);
    V::select(x.less_than(V::splat(0.0)), tail, V::splat(1.0) - tail)
}

/// Rounds a number below 2^22 to even, in a way that the compiler can vectorize for any CPU.
#[inline(always)]
pub(super) fn round_small(x: f32) -> i32 {
    (x + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()).cast_signed()
}

/// The natural logarithm without a branch or a call, so that the compiler vectorizes a loop over it.
///
/// With `x = 2^n * m` and `m` near 1, it is `n * ln(2) + 2 * atanh((m - 1) / (m + 1))`.
#[inline(always)]
pub(super) fn ln(x: f32) -> f32 {
    let (normal, lift) = if x < f32::MIN_POSITIVE { (x * (1 << 23) as f32, 23) } else { (x, 0) };
    let n = normal.to_bits().wrapping_sub(std::f32::consts::FRAC_1_SQRT_2.to_bits()).cast_signed() >> 23;
    let m = f32::from_bits(normal.to_bits().wrapping_sub((n << 23).cast_unsigned()));
    let (s, n) = ((m - 1.0) / (m + 1.0), (n - lift) as f32);
    let square = s * s;
    let series = square * (2.0 / 3.0 + square * (2.0 / 5.0 + square * (2.0 / 7.0 + square * (2.0 / 9.0))));
    let ordinary = n * LN_2_HIGH + (2.0 * s + (s * series + n * LN_2_LOW));
    let beyond = if x < 0.0 {
        f32::NAN
    } else if x == 0.0 {
        f32::NEG_INFINITY
    } else {
        x
    };
    if (x > 0.0) & (x < f32::INFINITY) { ordinary } else { beyond }
}
