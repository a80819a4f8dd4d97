//! Conversions between element types.

use super::unary_op;
use crate::ops::Trait::{BearsFloat16, Converts, Exact, Steps};
use crate::ops::claims::axes;
use crate::ops::compute::support::*;
use crate::ops::{Jump, Role, expansions};

/// Conversion goes through wider types, so large weights are taken this many elements at a time.
const PIECE: usize = 1 << 14;

const SATURATING: &[(&str, Fallback)] = &[("saturate", Fallback::Int(1))];
const ROUNDING_UP: &[(&str, Fallback)] = &[("saturate", Fallback::Int(1)), ("round_mode", Fallback::String("up"))];
const CAST: Op = unary_op("Cast", 6).traits(&[Exact, Converts]).jump(jump).infer(infer).evaluate(evaluate);
const CAST_LIKE: Op = Op::new("CastLike", 15)
    .traits(&[Exact, Converts])
    .roles(&[Role::Data, Role::Typed])
    .axes(axes::first)
    .jump(jump)
    .expand(expansions::cast_like)
    .inputs(2, 2)
    .infer(infer)
    .evaluate(evaluate);

pub(in crate::ops) const OPS: &[Op] = &[
    // The first version names the type with a string.
    Op::new("Cast", 1).traits(&[Exact, Converts]).jump(jump),
    CAST,
    CAST.since(19).defaults(SATURATING),
    CAST.since(24).defaults(ROUNDING_UP),
    CAST_LIKE,
    CAST_LIKE.since(19).defaults(SATURATING),
    CAST_LIKE.since(24).defaults(ROUNDING_UP),
    unary_op("BitCast", 26)
        .traits(&[Exact, Steps])
        .without(&[BearsFloat16])
        .infer(|call| Ok(vec![converted(call)?]))
        .evaluate(reinterpret),
];

fn converted(call: &Call) -> Result<Fact> {
    let dtype = match call.optional(1) {
        Some(like) => like.dtype,
        None => Some(dtype_attribute(call, "to")?.ok_or_else(|| invalid!("attribute `to` names no element type"))?),
    };
    Ok(Fact::new(dtype, call.input(0)?.shape.clone()))
}

fn infer(call: &Call) -> Result<Vec<Fact>> {
    let (input, output) = (call.input(0)?, converted(call)?);
    let Some(mut elements) = input.elements() else { return Ok(vec![output]) };
    if output.dtype == Some(DType::Bool) {
        for element in &mut elements {
            *element = element.as_ref().and_then(|dim| dim.known_eq(&Dim::ZERO)).map(|zero| i64::from(!zero).into());
        }
    }
    Ok(vec![with_safe_elements(call, output, elements)])
}

fn evaluate(call: &Call) -> Result<Vec<Tensor>> {
    Ok(vec![cast(call.tensor(0)?, call.output_layout(0)?.0)?])
}

/// Converts as `Cast` does. A float that an integer type cannot hold is an error, as runtimes differ there.
pub(crate) fn cast(tensor: &Tensor, to: DType) -> Result<Tensor> {
    let from = tensor.dtype();
    if from == to {
        return Ok(tensor.clone());
    }
    let everyday_size = |dtype: DType| dtype.size().filter(|_| dtype.is_float() || is_integral(dtype));
    let Some((from_size, to_size)) = everyday_size(from).zip(everyday_size(to)) else {
        return Err(unsupported!("the evaluator does not cast {from} to {to}"));
    };
    let mut bytes = Vec::with_capacity(tensor.len() * to_size);
    for chunk in tensor.bytes().chunks(PIECE * from_size) {
        let piece = Tensor::from_bytes(from, &[chunk.len() / from_size], tensor.bytes().slice_ref(chunk))?;
        bytes.extend_from_slice(cast_piece(&piece, to)?.bytes());
    }
    Tensor::from_bytes(to, tensor.shape(), bytes.into())
}

fn cast_piece(piece: &Tensor, to: DType) -> Result<Tensor> {
    let (from, shape) = (piece.dtype(), piece.shape());
    match from {
        _ if is_integral(from) && is_integral(to) => from_integers(to, shape, integers(piece)?),
        _ if is_single(from) && is_single(to) => f32::store(to, shape, f32::load(piece)?.into_owned()),
        // By way of `f64` these would round twice.
        DType::I64 | DType::U64 if is_single(to) => {
            f32::store(to, shape, integers(piece)?.into_iter().map(|value| value as f32).collect())
        }
        _ => from_floats(to, shape, piece.to_f64s()?),
    }
}

fn reinterpret(call: &Call) -> Result<Vec<Tensor>> {
    let (x, (to, shape)) = (call.tensor(0)?, call.output_layout(0)?);
    ensure!(to.bits().is_some() && to.bits() == x.dtype().bits(), "{} and {to} differ in width", x.dtype());
    Ok(vec![Tensor::from_bytes(to, &shape, x.bytes().clone())?])
}

fn jump(call: &Call, slot: usize) -> Option<Jump> {
    let named = || call.int("to").ok().map(|code| DType::from_code(code as i32));
    match call.optional(1).map_or_else(named, |like| like.dtype) {
        _ if slot > 0 => None,
        Some(dtype) if dtype.is_float() => None,
        Some(DType::Bool | DType::F8E4M3Fn | DType::F8E4M3Fnuz | DType::F8E5M2 | DType::F8E5M2Fnuz) => Some(Jump::Tie),
        _ => Some(Jump::Step),
    }
}
