//! Comparisons, boolean and bitwise operators, and Where.

use std::cmp::Ordering;

use super::{binary_op, broadcast_fact, integer_binary, integer_unary, legacy_op, unary_op};
use crate::ops::Trait::{Compares, Exact, SelfInverse};
use crate::ops::compute::support::*;
use crate::ops::{Role, expansions};

macro_rules! comparison {
    ($name:literal, $since:literal, $known:expr, $holds:expr) => {
        binary_op($name, $since)
            .traits(&[Exact, Compares])
            .infer(|call| infer_comparison(call, $known))
            .evaluate(|call| compare(call, $holds))
    };
}

/// `$absorbing` is the operand that decides the result alone.
macro_rules! bitwise {
    ($name:literal, $since:literal, $operator:tt, $absorbing:expr) => {
        binary_op($name, $since)
            .commutative()
            .infer(|call| infer_bitwise(call, |a, b| a $operator b, $absorbing))
            .evaluate(|call| integer_binary(call, &|a, b| Some(a $operator b)))
    };
}

pub(in crate::ops) const OPS: &[Op] = &[
    legacy_op("Equal").traits(&[Exact, Compares]),
    legacy_op("Less").traits(&[Exact, Compares]),
    legacy_op("Greater").traits(&[Exact, Compares]),
    legacy_op("And"),
    legacy_op("Or"),
    legacy_op("Xor"),
    comparison!("Equal", 7, Dim::known_eq, Ordering::is_eq).commutative(),
    comparison!("Less", 7, Dim::known_lt, Ordering::is_lt),
    comparison!("Greater", 7, Dim::known_gt, Ordering::is_gt),
    comparison!("LessOrEqual", 12, Dim::known_le, Ordering::is_le).expand(expansions::or_equal),
    comparison!("GreaterOrEqual", 12, Dim::known_ge, Ordering::is_ge).expand(expansions::or_equal),
    bitwise!("And", 7, &, Some(0)),
    bitwise!("Or", 7, |, Some(1)),
    bitwise!("Xor", 7, ^, None),
    bitwise!("BitwiseAnd", 18, &, Some(0)),
    bitwise!("BitwiseOr", 18, |, None),
    bitwise!("BitwiseXor", 18, ^, None),
    unary_op("Not", 1).traits(&[SelfInverse]).infer(infer_not).evaluate(|call| integer_unary(call, &|x| 1 - x)),
    unary_op("BitwiseNot", 18).traits(&[SelfInverse]).evaluate(|call| integer_unary(call, &|x| !x)),
    binary_op("BitShift", 11)
        .roles(&[Role::Data, Role::Count])
        .infer(|call| Ok(vec![broadcast_fact(call)?]))
        .evaluate(shift),
    binary_op("Where", 9)
        .traits(&[Exact])
        .roles(&[Role::Data, Role::Moved, Role::Moved])
        .inputs(3, 3)
        .infer(infer_where)
        .evaluate(select),
];

fn infer_comparison(call: &Call, known: fn(&Dim, &Dim) -> Option<bool>) -> Result<Vec<Fact>> {
    let output = Fact::new(Some(DType::Bool), broadcast_fact(call)?.shape);
    Ok(vec![with_symbolic_elements(call, output, |x| Some(i64::from(known(x[0].as_ref()?, x[1].as_ref()?)?).into()))])
}

fn compare(call: &Call, holds: fn(Ordering) -> bool) -> Result<Vec<Tensor>> {
    shared_dtype(call, 0..2)?;
    let (a, b) = (call.tensor(0)?, call.tensor(1)?);
    let shape = common_shape(a.shape(), b.shape())?;
    let values = match a.strings().zip(b.strings()) {
        Some((left, right)) => {
            let (left, right): (Vec<_>, Vec<_>) = (left.iter().collect(), right.iter().collect());
            zip_broadcast((&left, a.shape()), (&right, b.shape()), &shape, |x, y| holds(x.cmp(y)))?
        }
        None => with_number!(a.dtype(), compare_as(a, b, &shape, holds))?,
    };
    Ok(vec![Tensor::new(&shape, values)?])
}

fn compare_as<T: Number>(a: &Tensor, b: &Tensor, shape: &[usize], holds: fn(Ordering) -> bool) -> Result<Vec<bool>> {
    let [less, equal, greater] = [Ordering::Less, Ordering::Equal, Ordering::Greater].map(holds);
    zip_broadcast((&T::load(a)?, a.shape()), (&T::load(b)?, b.shape()), shape, |x, y| {
        (less && x < y) || (equal && x == y) || (greater && x > y)
    })
}

fn infer_bitwise(call: &Call, combine: fn(i64, i64) -> i64, absorbing: Option<i64>) -> Result<Vec<Fact>> {
    Ok(vec![with_symbolic_elements(call, broadcast_fact(call)?, |operands| {
        let [a, b] = [0, 1].map(|slot| operands[slot].as_ref().and_then(Dim::as_int));
        let decided = absorbing.filter(|_| a == absorbing || b == absorbing);
        decided.or_else(|| Some(combine(a?, b?))).map(Dim::from)
    })])
}

fn infer_not(call: &Call) -> Result<Vec<Fact>> {
    Ok(vec![with_symbolic_elements(call, call.input(0)?.without_content(), |x| Some(1 - x[0].as_ref()?))])
}

fn shift(call: &Call) -> Result<Vec<Tensor>> {
    let leftward = match call.string("direction")? {
        "LEFT" => true,
        "RIGHT" => false,
        other => return Err(invalid!("`{other}` is not a direction")),
    };
    let width = call.tensor(0)?.dtype().bits().unwrap_or(0) as i128;
    integer_binary(call, &|x, distance| {
        // Opset 28 is the first to say that a distance out of range shifts every bit out.
        let distance = if (0..width).contains(&distance) { distance } else { (call.opset >= 28).then_some(width)? };
        Some(if leftward { x << distance } else { x >> distance })
    })
}

fn infer_where(call: &Call) -> Result<Vec<Fact>> {
    let output = Fact::new(shared_dtype(call, 1..3)?, broadcast_inputs(call)?);
    Ok(vec![with_symbolic_elements(call, output, |operands| match operands[0].as_ref().and_then(Dim::as_int) {
        Some(condition) => operands[if condition != 0 { 1 } else { 2 }].clone(),
        None => operands[1].clone().filter(|_| operands[1] == operands[2]),
    })])
}

/// Copies elements as bytes, so every type is served and every bit is kept.
fn select(call: &Call) -> Result<Vec<Tensor>> {
    fn choose<T: Clone>(call: &Call, shape: &[usize], yes: &[T], no: &[T]) -> Result<Vec<T>> {
        let condition = broadcast_to(&call.tensor(0)?.values::<bool>()?, call.tensor(0)?.shape(), shape)?;
        let strides =
            [broadcast_strides(call.tensor(1)?.shape(), shape)?, broadcast_strides(call.tensor(2)?.shape(), shape)?];
        let mut chosen = room_for(shape)?;
        for_each_run(shape, [&strides[0], &strides[1]], &mut |Run { starts, steps, len }| {
            let flags = condition[chosen.len()..][..len].iter().enumerate();
            chosen.extend(flags.map(|(i, &flag)| {
                if flag { &yes[starts[0] + i * steps[0]] } else { &no[starts[1] + i * steps[1]] }.clone()
            }));
        });
        Ok(chosen)
    }
    fn choose_bytes<const N: usize>(call: &Call, shape: &[usize]) -> Result<Vec<u8>> {
        let (yes, no) = (call.tensor(1)?.bytes().as_chunks::<N>().0, call.tensor(2)?.bytes().as_chunks::<N>().0);
        Ok(choose(call, shape, yes, no)?.into_flattened())
    }
    let (dtype, shape) = call.output_layout(0)?;
    if let Some((yes, no)) = call.tensor(1)?.strings().zip(call.tensor(2)?.strings()) {
        return Ok(vec![Tensor::from_strings(&shape, choose(call, &shape, yes, no)?)?]);
    }
    let bytes = match dtype.size() {
        Some(1) => choose_bytes::<1>(call, &shape),
        Some(2) => choose_bytes::<2>(call, &shape),
        Some(4) => choose_bytes::<4>(call, &shape),
        Some(8) => choose_bytes::<8>(call, &shape),
        _ => Err(unsupported!("cannot select among {dtype} elements")),
    }?;
    Ok(vec![Tensor::from_bytes(dtype, &shape, bytes.into())?])
}
