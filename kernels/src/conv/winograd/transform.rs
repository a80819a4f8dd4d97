//! Winograd's transforms along one axis, from the Toom-Cook construction.
//!
//! A filter is read as a polynomial and evaluated at `N - 1` points and at infinity. The inputs meet the
//! coefficients of the polynomial that vanishes at all the other points. Products of the two then add up to the
//! `N - 2` outputs, weighted by the powers of their points.
//!
//! The points come in pairs `±p`, which share most of their arithmetic. With 3/4 and 3/2 in place of the usual 1
//! and 2, the coefficients are still exact in binary, and lie closer together, which halves the rounding error.

use crate::simd::Vector;

/// The finite points of the transform of `size` inputs.
const fn points(size: usize) -> &'static [f32] {
    match size {
        4 => &[0.0, 1.0, -1.0],
        5 => &[0.0, 0.75, -0.75, 2.0],
        6 => &[0.0, 0.75, -0.75, 1.5, -1.5],
        _ => panic!("a tile has two to four outputs"),
    }
}

/// For each point, what the three taps of a filter are multiplied by.
pub(super) fn filter_coefficients(size: usize) -> Vec<[f64; 3]> {
    let points = points(size).iter().map(|&point| f64::from(point));
    let row = |point: f64| {
        let scale: f64 = points.clone().filter(|&other| other != point).map(|other| point - other).product();
        [1.0, point, point * point].map(|power| power / scale)
    };
    points.clone().map(row).chain([[0.0, 0.0, 1.0]]).collect()
}

/// `base + factor * x`
#[inline(always)]
fn plus<V: Vector>(base: V, factor: f32, x: V) -> V {
    x.mul_add(V::splat(factor), base)
}

/// Transforms `N` neighbouring inputs.
#[inline(always)]
pub(super) fn inputs<V: Vector, const N: usize>(values: [V; N]) -> [V; N] {
    let (points, d) = (const { points(N) }, &values[..]);
    let (a, b) = (points[1], points[points.len() - 1].abs());
    let mut transformed = values;
    let t = &mut transformed[..];
    if const { N == 4 } {
        (t[0], t[1], t[2], t[3]) = (d[2] - d[0], d[2] + d[1], d[2] - d[1], d[3] - d[1]);
    } else if const { N == 5 } {
        // The factor `x - b`, at each shift.
        let e = [plus(d[1], -b, d[0]), plus(d[2], -b, d[1]), plus(d[3], -b, d[2]), plus(d[4], -b, d[3])];
        (t[0], t[4]) = (plus(e[2], -a * a, e[0]), plus(e[3], -a * a, e[1]));
        (t[1], t[2], t[3]) = (plus(e[2], a, e[1]), plus(e[2], -a, e[1]), plus(d[3], -a * a, d[1]));
    } else {
        // The factor `x² - b²` at each shift, and `x² - a²` at the middle two.
        let e =
            [plus(d[2], -b * b, d[0]), plus(d[3], -b * b, d[1]), plus(d[4], -b * b, d[2]), plus(d[5], -b * b, d[3])];
        let f = [plus(d[3], -a * a, d[1]), plus(d[4], -a * a, d[2])];
        (t[0], t[5]) = (plus(e[2], -a * a, e[0]), plus(e[3], -a * a, e[1]));
        (t[1], t[2]) = (plus(e[2], a, e[1]), plus(e[2], -a, e[1]));
        (t[3], t[4]) = (plus(f[1], b, f[0]), plus(f[1], -b, f[0]));
    }
    transformed
}

/// Turns `N` products into `N - 2` outputs, which come first in the result.
#[inline(always)]
pub(super) fn outputs<V: Vector, const N: usize>(products: [V; N]) -> [V; N] {
    let (points, m) = (const { points(N) }, &products[..]);
    let (a, b) = (points[1], points[points.len() - 1].abs());
    let (even, odd) = (m[1] + m[2], m[1] - m[2]);
    let mut outputs = products;
    let y = &mut outputs[..];
    if const { N == 4 } {
        (y[0], y[1]) = (m[0] + even, m[3] + odd);
    } else if const { N == 5 } {
        y[0] = m[0] + even + m[3];
        y[1] = plus(odd * V::splat(a), b, m[3]);
        y[2] = plus(plus(m[4], a * a, even), b * b, m[3]);
    } else {
        let (outer_even, outer_odd) = (m[3] + m[4], m[3] - m[4]);
        y[0] = m[0] + even + outer_even;
        y[1] = plus(odd * V::splat(a), b, outer_odd);
        y[2] = plus(even * V::splat(a * a), b * b, outer_even);
        y[3] = plus(plus(m[5], a * a * a, odd), b * b * b, outer_odd);
    }
    outputs
}
