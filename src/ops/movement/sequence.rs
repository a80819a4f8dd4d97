//! Inference for sequences and optionals. The evaluator handles tensors only, so the engine runs them from `containers`.

use super::concat::joined_shape;
use super::{axis_of, containers, if_known, list, position, requested_size, shape_of, single};
use crate::dim::Dim;
use crate::error::{Result, ensure};
use crate::ops::Trait::Exact;
use crate::ops::{Call, Content, Dims, Fact, Fallback, Op, Prepared, normalize_axis};
use crate::tensor::{DType, Sequence, Tensor};

const fn container_op(name: &'static str, since: i64) -> Op {
    Op::new(name, since).traits(&[Exact])
}

/// Longer sequences are described by what their items have in common.
const MAX_LISTED_ITEMS: usize = 256;

const HAS_ELEMENT: Op =
    container_op("OptionalHasElement", 15).infer(has_element).prepare(|_| Prepared::single(containers::has_element));

pub(in crate::ops) const OPS: &[Op] = &[
    container_op("SequenceEmpty", 11)
        .inputs(0, 0)
        .infer(|_| Ok(listed(Vec::new())))
        .prepare(|_| Prepared::single(|_| Ok(Sequence::default().into()))),
    container_op("SequenceConstruct", 11)
        .inputs(1, usize::MAX)
        .infer(|call| Ok(listed(call.inputs.iter().flatten().map(|&item| as_item(item)).collect())))
        .prepare(|_| Prepared::single(containers::construct)),
    container_op("SequenceAt", 11).inputs(2, 2).infer(item_at).prepare(|_| Prepared::single(containers::item_at)),
    container_op("SequenceInsert", 11).inputs(2, 3).infer(insert).prepare(|_| Prepared::single(containers::insert)),
    container_op("SequenceErase", 11).inputs(1, 2).infer(erase).prepare(|_| Prepared::single(containers::erase)),
    container_op("SequenceLength", 11).infer(length).prepare(|_| Prepared::single(containers::length)),
    container_op("SplitToSequence", 11)
        .inputs(1, 2)
        .defaults(&[("axis", Fallback::Int(0)), ("keepdims", Fallback::Int(1))])
        .infer(split)
        .prepare(containers::split),
    container_op("ConcatFromSequence", 11)
        .defaults(&[("new_axis", Fallback::Int(0))])
        .infer(concatenate)
        .prepare(containers::join),
    container_op("Optional", 15).inputs(0, 1).infer(optional).prepare(|_| Prepared::single(containers::optional)),
    container_op("OptionalGetElement", 15).infer(get_element).prepare(|_| Prepared::single(containers::get_element)),
    HAS_ELEMENT,
    HAS_ELEMENT.since(18).inputs(0, 1),
];

/// A sequence holds tensors. Forgetting anything else keeps a chain of calls from nesting facts without end.
fn as_item(fact: &Fact) -> Fact {
    match fact.content {
        Content::Sequence(_) | Content::SequenceOf(_) | Content::Optional(_) => Fact::default(),
        _ => fact.clone(),
    }
}

fn optional(call: &Call) -> Result<Vec<Fact>> {
    let inner = call.optional(0).filter(|inner| !matches!(inner.content, Content::Optional(_)));
    Ok(vec![Content::Optional(inner.cloned().unwrap_or_default().into()).into()])
}

fn listed(items: Vec<Fact>) -> Vec<Fact> {
    let is_long = items.len() > MAX_LISTED_ITEMS;
    let sequence = Fact::from(Content::Sequence(items.into()));
    if is_long { any_number_of(sequence.item()) } else { vec![sequence] }
}

fn any_number_of(item: Option<Fact>) -> Vec<Fact> {
    vec![Content::SequenceOf(item.unwrap_or_default().into()).into()]
}

fn items<'a>(call: &Call<'a>) -> Result<Option<&'a [Fact]>> {
    Ok(match &call.input(0)?.content {
        Content::Sequence(items) => Some(items),
        _ => None,
    })
}

/// A constant position, or `omitted` where there is no such input.
fn index(call: &Call, slot: usize, omitted: i64) -> Result<Option<i64>> {
    call.optional(slot).map_or(Ok(Some(omitted)), |_| Ok(single(call, slot)?.and_then(|index| index.as_int())))
}

/// An item taken out of a sequence gets symbols of its own for the sizes in which items differ.
fn taken_out(call: &Call, mut item: Fact) -> Vec<Fact> {
    item.shape.iter_mut().flatten().filter(|size| size.is_opaque()).for_each(|size| *size = call.fresh());
    vec![item]
}

fn item_at(call: &Call) -> Result<Vec<Fact>> {
    let item = match items(call)?.zip(index(call, 1, 0)?) {
        Some((items, index)) => items[position(index, items.len())?].clone(),
        None => call.input(0)?.item().unwrap_or_default(),
    };
    Ok(taken_out(call, item))
}

fn insert(call: &Call) -> Result<Vec<Fact>> {
    let (sequence, new) = (call.input(0)?, &as_item(call.input(1)?));
    if let Some(items) = items(call)?
        && let Some(index) = index(call, 2, items.len() as i64)?
    {
        let at = if index == items.len() as i64 { items.len() } else { position(index, items.len())? };
        return Ok(listed([&items[..at], std::slice::from_ref(new), &items[at..]].concat()));
    }
    Ok(any_number_of(sequence.join(&Content::Sequence([new.clone()].into()).into()).item()))
}

fn erase(call: &Call) -> Result<Vec<Fact>> {
    let Some((items, index)) = items(call)?.zip(index(call, 1, -1)?) else {
        return Ok(any_number_of(call.input(0)?.item()));
    };
    let at = position(index, items.len())?;
    Ok(listed([&items[..at], &items[at + 1..]].concat()))
}

fn length(call: &Call) -> Result<Vec<Fact>> {
    let length = items(call)?.map(|items| items.len().into());
    Ok(vec![Fact::new(Some(DType::I64), Some(Dims::new())).with_elements([length])])
}

fn split(call: &Call) -> Result<Vec<Fact>> {
    let dtype = call.input(0)?.dtype;
    let Some(axis) = if_known(axis_of(call))? else { return Ok(any_number_of(Some(Fact::new(dtype, None)))) };
    let (shape, keeps_axis) = (shape_of(call, 0)?, call.optional(1).is_some() || call.flag("keepdims")?);
    // ONNX and ONNX Runtime differ on whether `keepdims` counts beside a `split` of 1.
    if !call.flag("keepdims")? && call.optional(1).is_some_and(|split| split.rank().is_none_or(|rank| rank == 0)) {
        let chunk = if_known(single(call, 1))?.flatten().and_then(|chunk| chunk.as_int());
        if chunk.is_none_or(|chunk| chunk == 1) {
            return Ok(any_number_of(Some(Fact::new(dtype, None))));
        }
    }
    let part = |size: Dim| {
        let sizes = shape[..axis].iter().chain(keeps_axis.then_some(&size)).chain(&shape[axis + 1..]);
        Fact::new(dtype, Some(sizes.cloned().collect()))
    };
    let chunk = match call.optional(1).map(Fact::rank) {
        None => Some(1),
        Some(Some(0)) => single(call, 1)?.and_then(|chunk| chunk.as_int()),
        Some(_) => match if_known(list(call, 1))? {
            Some(sizes) => {
                let parts = sizes.into_iter().map(|size| requested_size(call, size).map(part));
                return Ok(listed(parts.collect::<Result<_>>()?));
            }
            None => None,
        },
    };
    ensure!(chunk.is_none_or(|chunk| chunk > 0), "the chunk size must be positive");
    Ok(match (chunk, shape[axis].as_int()) {
        (Some(chunk), Some(total)) if total / chunk < MAX_LISTED_ITEMS as i64 => {
            listed((0..total).step_by(chunk as usize).map(|start| part(chunk.min(total - start).into())).collect())
        }
        (Some(1), _) => any_number_of(Some(part(Dim::ONE))),
        _ => any_number_of(Some(part(Dim::opaque()))),
    })
}

fn concatenate(call: &Call) -> Result<Vec<Fact>> {
    let (axis, stacks) = (call.int("axis")?, call.flag("new_axis")?);
    let mut parts: Vec<Fact> = match items(call)? {
        Some(items) => items.to_vec(),
        // A part of unknown shape stands for the other items.
        None => vec![call.input(0)?.item().unwrap_or_default(), Fact::default()],
    };
    for shape in parts.iter_mut().filter_map(|part| part.shape.as_mut()).filter(|_| stacks) {
        shape.insert(normalize_axis(axis, shape.len() + 1)?, Dim::ONE);
    }
    let shape = joined_shape(call, &parts.iter().collect::<Vec<_>>(), axis)?;
    Ok(taken_out(call, Fact::new(parts.iter().find_map(|part| part.dtype), shape)))
}

fn get_element(call: &Call) -> Result<Vec<Fact>> {
    let input = call.input(0)?;
    Ok(taken_out(call, if let Content::Optional(inner) = &input.content { Fact::clone(inner) } else { input.clone() }))
}

fn has_element(call: &Call) -> Result<Vec<Fact>> {
    Ok(vec![match call.optional(0) {
        None => Tensor::scalar(false).into(),
        Some(_) => Fact::new(Some(DType::Bool), Some(Dims::new())),
    }])
}
