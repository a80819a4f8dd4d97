//! Operators that compute each element on its own.

pub(in crate::ops) mod activation;
pub(in crate::ops) mod arithmetic;
pub(in crate::ops) mod cast;
pub(in crate::ops) mod logic;
pub(in crate::ops) mod random;
pub(in crate::ops) mod unary;

use super::support::*;
use crate::ops::Trait::BearsFloat16;

/// An operator whose output has the type and shape of its input.
const fn unary_op(name: &'static str, since: i64) -> Op {
    Op::new(name, since).class(Class::Unary).traits(&[BearsFloat16]).infer(like_input)
}

/// An operator of two inputs that broadcast.
const fn binary_op(name: &'static str, since: i64) -> Op {
    Op::new(name, since).inputs(2, 2).class(Class::Broadcasting).traits(&[BearsFloat16])
}

/// A binary operator before opset 7, when attributes said how to broadcast. Nothing is assumed about it.
const fn legacy_op(name: &'static str) -> Op {
    Op::new(name, 1).inputs(2, 2)
}

/// The type and shape of an operation on inputs of one type that broadcast.
fn broadcast_fact(call: &Call) -> Result<Fact> {
    Ok(Fact::new(shared_dtype(call, 0..call.inputs.len())?, broadcast_inputs(call)?))
}

/// Combines two integer or boolean tensors. `rule` gives `None` where there is no answer.
fn zip_integers(a: &Tensor, b: &Tensor, rule: &dyn Fn(i128, i128) -> Option<i128>) -> Result<Tensor> {
    let shape = common_shape(a.shape(), b.shape())?;
    let mut undefined = None;
    let values = zip_broadcast((&integers(a)?, a.shape()), (&integers(b)?, b.shape()), &shape, |x, y| {
        rule(x, y).unwrap_or_else(|| {
            undefined = Some((x, y));
            0
        })
    })?;
    match undefined {
        Some((x, y)) => Err(unsupported!("the result for {x} and {y} is not defined")),
        None => from_integers(a.dtype(), &shape, values),
    }
}

/// Evaluates an operator of two integer or boolean inputs.
fn integer_binary(call: &Call, rule: &dyn Fn(i128, i128) -> Option<i128>) -> Result<Vec<Tensor>> {
    shared_dtype(call, 0..2)?;
    Ok(vec![zip_integers(call.tensor(0)?, call.tensor(1)?, rule)?])
}

/// Evaluates an operator of one integer or boolean input.
fn integer_unary(call: &Call, rule: &dyn Fn(i128) -> i128) -> Result<Vec<Tensor>> {
    let x = call.tensor(0)?;
    Ok(vec![from_integers(x.dtype(), x.shape(), integers(x)?.into_iter().map(rule).collect())?])
}

/// Evaluates an operator of one input in floating point.
fn float_unary(call: &Call, function: &dyn Fn(f64) -> f64) -> Result<Vec<Tensor>> {
    Ok(vec![map_floats(call.tensor(0)?, function)?])
}
