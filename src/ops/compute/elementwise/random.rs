//! Operators that draw random numbers. Only a Dropout that drops nothing is ever evaluated.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, PoisonError};

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use crate::ops::Fallback::{Float, Int};
use crate::ops::Trait::{Exact, Selects};
use crate::ops::claims::axes;
use crate::ops::compute::support::*;
use crate::ops::{Prepared, Role};

const fn random_op(name: &'static str, since: i64) -> Op {
    Op::new(name, since).random(|_| true).infer(infer_like)
}

const DROPOUT: Op = Op::new("Dropout", 7)
    .traits(&[Exact, Selects])
    .roles(&[Role::Data, Role::Fraction])
    .axes(axes::first)
    .infer(infer_dropout)
    .evaluate(dropout);

pub(in crate::ops) const OPS: &[Op] = &[
    random_op("RandomNormal", 1)
        .inputs(0, 0)
        .defaults(&[("dtype", Int(1)), ("mean", Float(0.0)), ("scale", Float(1.0))])
        .infer(infer_from_attributes),
    random_op("RandomUniform", 1)
        .inputs(0, 0)
        .defaults(&[("dtype", Int(1)), ("low", Float(0.0)), ("high", Float(1.0))])
        .infer(infer_from_attributes),
    random_op("RandomNormalLike", 1).defaults(&[("mean", Float(0.0)), ("scale", Float(1.0))]),
    random_op("RandomUniformLike", 1).defaults(&[("low", Float(0.0)), ("high", Float(1.0))]),
    random_op("Bernoulli", 15).roles(&[Role::Fraction]).prepare(bernoulli),
    random_op("Multinomial", 7).defaults(&[("dtype", Int(6)), ("sample_size", Int(1))]).infer(infer_multinomial),
    DROPOUT
        .since(1)
        .defaults(&[("is_test", Int(0)), ("ratio", Float(0.5))])
        .random(|call| !call.flag("is_test").unwrap_or(false)),
    DROPOUT.defaults(&[("ratio", Float(0.5))]),
    DROPOUT.since(12).inputs(1, 3).random(may_drop),
];

fn infer_from_attributes(call: &Call) -> Result<Vec<Fact>> {
    Ok(vec![shaped(dtype_attribute(call, "dtype")?, shape_attribute(call)?)])
}

fn infer_like(call: &Call) -> Result<Vec<Fact>> {
    let input = call.input(0)?;
    Ok(vec![Fact::new(dtype_attribute(call, "dtype")?.or(input.dtype), input.shape.clone())])
}

fn infer_multinomial(call: &Call) -> Result<Vec<Fact>> {
    let [batch, _] = dims_of(call, 0)?;
    Ok(vec![shaped(dtype_attribute(call, "dtype")?, [batch, positive_attribute(call, "sample_size")?.into()])])
}

/// The generator of a node. A `seed` attribute makes its runs repeatable.
pub(crate) fn generator(call: &Call) -> Result<Mutex<Pcg64>> {
    let seed =
        call.attributes.float("seed")?.map_or_else(|| RandomState::new().hash_one(0), |seed| seed.to_bits().into());
    Ok(Mutex::new(Pcg64::seed_from_u64(seed)))
}

fn bernoulli(call: &Call) -> Result<Prepared> {
    let (dtype, generator) = (dtype_attribute(call, "dtype")?, generator(call)?);
    Prepared::single(move |operands| {
        let (chances, mut generator) = (operands.tensor(0)?, generator.lock().unwrap_or_else(PoisonError::into_inner));
        let draws: Vec<f64> =
            floats(chances)?.into_iter().map(|chance| f64::from(generator.random::<f64>() < chance)).collect();
        Tensor::from_f64s(dtype.unwrap_or(chances.dtype()), chances.shape(), &draws)
    })
}

/// Training must be possible, at a ratio that may be above zero.
fn may_drop(call: &Call) -> bool {
    let is_zero = |fact: &Fact| fact.constant().is_some_and(|tensor| float_scalar(tensor).is_ok_and(|x| x == 0.0));
    call.optional(2).is_some_and(|training| !is_zero(training)) && !call.optional(1).is_some_and(is_zero)
}

fn infer_dropout(call: &Call) -> Result<Vec<Fact>> {
    let data = call.input(0)?;
    let mask = if call.opset < 10 { data.dtype } else { Some(DType::Bool) };
    Ok(vec![data.without_content(), Fact::new(mask, data.shape.clone())])
}

fn dropout(call: &Call) -> Result<Vec<Tensor>> {
    if call.is_random() {
        return Err(unsupported!("a Dropout in training mode is random"));
    }
    let data = call.tensor(0)?;
    // Before opset 12, nothing says what the mask holds outside training.
    if call.outputs < 2 || call.opset < 12 {
        return Ok(vec![data.clone()]);
    }
    Ok(vec![data.clone(), Tensor::new(data.shape(), vec![true; data.len()])?])
}
