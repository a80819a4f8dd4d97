//! Operators along a sequence of tokens or samples.

pub(in crate::ops) mod attention;
pub(in crate::ops) mod recurrent;
pub(in crate::ops) mod rotary;
pub(in crate::ops) mod signal;
pub(in crate::ops) mod stateful;

use super::support::*;

/// The size of one head, where `heads` of them lie side by side in `width` elements.
fn head_size(call: &Call, width: &Dim, heads: usize) -> Result<Dim> {
    ensure!(width.as_usize().is_none_or(|width| width % heads == 0), "{width} elements do not make {heads} heads");
    Ok(width.exact_div(&heads.into()).unwrap_or_else(|| call.fresh()))
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
