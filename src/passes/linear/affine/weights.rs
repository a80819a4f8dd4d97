//! Where a search ends: the operators whose own weights and bias can take over a scale and a shift.

use super::Affine;
use super::channels::MAX_CHANNELS;
use super::plan::{Operand, Plan, Rescaling};
use crate::ops::{Conv, Gemm, LayerNormalization};
use crate::passes::linear::{check_takes_bias, own_weights};
use crate::passes::scaling::Term;
use crate::rewrite::{Match, Miss, OrMiss, Value, decline, matching, require};
use crate::tensor::DType;

/// A larger embedding is not copied for the sake of one multiplication.
const MAX_TABLE_BYTES: usize = 16 << 20;

pub(super) fn convolution<'a>(mut plan: Plan<'a>, affine: &Affine) -> Match<Plan<'a>> {
    let (node, y) = (plan.node, plan.output);
    let (terms, channels) = (terms_along(y, 1, affine)?, width(y, 1)?);
    if affine.scales() {
        let weights = own_weights(node.input(1)?, node)?;
        let &[outer, inner, ref kernel @ ..] = weights.shape() else { return Err(Miss::NoMatch) };
        let taps: usize = kernel.iter().product();
        let rescaling = if node.is("Conv") {
            Rescaling::weights(weights, &terms, inner * taps)
        } else {
            // ConvTranspose stores [input channel, output channel within the group, taps].
            let group = Conv::of(&node.call()?)?.group;
            matching!(!weights.is_empty() && outer % group == 0 && inner * group == channels);
            let channel = |pair: usize| pair / inner / (outer / group) * inner + pair % inner;
            let spread: Vec<Term> = (0..outer * inner).map(|pair| terms[channel(pair) % terms.len()]).collect();
            Rescaling::weights(weights, &spread, taps)
        };
        plan = plan.with(1, Operand::Constant(rescaling));
    }
    with_bias(plan, &terms, channels)
}

pub(super) fn gemm<'a>(mut plan: Plan<'a>, affine: &Affine) -> Match<Plan<'a>> {
    let (node, y) = (plan.node, plan.output);
    let (view, weights) = (Gemm::of(&node.call()?)?, own_weights(node.input(1)?, node));
    let is_constant = weights.is_ok() && node.optional(2).is_none_or(|bias| own_weights(bias, node).is_ok());
    // Gemm's own factors are float attributes, which would be too coarse for a double.
    if let Some(factor) = affine.as_factor().filter(|_| !is_constant && y.fact().dtype == Some(DType::F32)) {
        for (name, old) in [("alpha", view.alpha), ("beta", view.beta)] {
            let new = (f64::from(old) * factor) as f32;
            require!(new.is_normal() || (old == 0.0 && new == 0.0), "{node} cannot take {new} as its {name}");
            plan.op.attributes.set(name, new);
        }
        return Ok(plan);
    }
    matching!(y.rank()? == 2);
    let mut terms = terms_along(y, 1, affine)?;
    if affine.scales() {
        let weights = weights?;
        let run = if view.trans_b { *weights.shape().last().or_miss()? } else { 1 };
        plan = plan.with(1, Operand::Constant(Rescaling::weights(weights, &terms, run)));
    }
    if node.optional(2).is_some() || terms.iter().any(|term| term.shift != 0.0) {
        check_takes_bias(node)?;
    }
    terms.iter_mut().for_each(|term| term.scale *= f64::from(view.beta));
    plan.op.attributes.remove("beta");
    with_bias(plan, &terms, width(y, 1)?)
}

/// Scaling the rows that are looked up is scaling the table.
pub(super) fn embedding<'a>(plan: Plan<'a>, affine: &Affine) -> Match<Plan<'a>> {
    let (table, factor) = (plan.node.input(0)?, affine.as_factor().or_miss()?);
    matching!(table.is_stored());
    let weights = own_weights(table, plan.node)?;
    require!(weights.byte_len() <= MAX_TABLE_BYTES, "{table} is too large to copy for one multiplication");
    Ok(plan.with(0, Operand::Constant(Rescaling::weights(weights, &[Term::scaling(factor)], 1))))
}

/// These all end in a multiplication by input 1 and an addition of input 2.
pub(super) fn normalization<'a>(mut plan: Plan<'a>, affine: &Affine) -> Match<Plan<'a>> {
    let (node, y) = (plan.node, plan.output);
    let axis = if node.is("LayerNormalization") { LayerNormalization::of(&node.call()?)?.axis } else { 1 };
    matching!(!node.is("LayerNormalization") || axis + 1 == y.rank()?);
    let (terms, channels, gain) = (terms_along(y, axis, affine)?, width(y, axis)?, node.input(1)?);
    require!(gain.shape()? == [channels as i64], "{gain} does not have one number per channel");
    if affine.scales() {
        plan = plan.with(1, Operand::Constant(Rescaling::weights(own_weights(gain, node)?, &terms, 1)));
    }
    with_bias(plan, &terms, channels)
}

/// Applies the terms to the optional bias in slot 2.
fn with_bias<'a>(plan: Plan<'a>, terms: &[Term], channels: usize) -> Match<Plan<'a>> {
    let bias = match plan.node.optional(2) {
        Some(bias) => Rescaling::bias(own_weights(bias, plan.node)?, terms, channels)?,
        None if terms.iter().all(|term| term.shift == 0.0) => return Ok(plan),
        None => Rescaling::new_bias(plan.output.dtype()?, terms, channels)?,
    };
    Ok(plan.with(2, Operand::Constant(bias)))
}

/// The terms for the positions along one axis of `y`, to be read cyclically.
pub(super) fn terms_along(y: Value, axis: usize, affine: &Affine) -> Match<Vec<Term>> {
    affine.along(y.shape()?, axis).ok_or_else(|| decline!("the constants vary within a channel of {y}"))
}

/// The number of channels along an axis.
pub(super) fn width(y: Value, axis: usize) -> Match<usize> {
    let size = y.shape()?.get(axis).and_then(|size| size.as_usize());
    size.filter(|size| (1..=MAX_CHANNELS).contains(size)).ok_or_else(|| decline!("the channels of {y} are not known"))
}
