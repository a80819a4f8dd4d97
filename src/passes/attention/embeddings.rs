//! ```text
//! y = LayerNormalization(Gather(words, ids) + Gather(places, 0 1 2 ...) + Gather(kinds, segments), g, b)
//!   =>   y = com.microsoft.EmbedLayerNormalization(Cast(ids), Cast(segments), words, places, kinds, g, b)
//! ```
//!
//! The operator looks up and sums each token's rows, and normalizes them at once. The segments are optional. Positions
//! that do not provably count up from 0 are passed as ids too. If the sum is read again, the operator returns it.
//!
//! The tables must be float: ONNX Runtime would otherwise convert them whole. Gather counts a negative id from the
//! end of its table, and the fused operator refuses one, so such ids are first turned into their positive twins.

use super::skip_norm::check_plain;
use crate::dim::Dim;
use crate::ir::{Operator, ValueId};
use crate::ops::{Class, Gather, Slice};
use crate::passes::bounds::bounds;
use crate::passes::guards::check_float_only;
use crate::rewrite::{Answer, Match, Node, OrMiss, Pass, Patch, Rule, Value, matching, require};
use crate::tensor::{DType, Tensor};

pub const PASS: Pass = Pass::rounding(
    "embed-layer-norm",
    "Fuses the sum of a token's embeddings and its LayerNormalization into EmbedLayerNormalization",
    &[Rule::on(&["LayerNormalization"], fuse)],
)
.for_onnx_runtime();

/// `Gather(table, ids)`.
#[derive(Clone, Copy)]
struct Lookup<'a> {
    gather: Node<'a>,
    table: Value<'a>,
    ids: Value<'a>,
}

fn fuse(norm: Node) -> Answer {
    let sum = norm.input(0)?;
    let (mut lookups, adds) = summed_lookups(sum)?;
    let (epsilon, shape) = (check_plain(norm)?, sum.shape()?);
    check_float_only("EmbedLayerNormalization", sum)?;
    matching!(lookups.iter().all(|lookup| lookup.table.shape().is_ok_and(|table| table[1] == shape[2])));

    let counting = lookups.iter().position(|lookup| counts_up(lookup.ids, &shape[1]) == Some(true));
    let places = lookups.remove(counting.unwrap_or(1));
    for Lookup { ids, .. } in lookups.iter().chain(counting.is_none().then_some(&places)) {
        require!(ids.shape()? == &shape[..2], "{ids}, a {}, does not have one id for each token", ids.fact());
    }

    let mut patch = norm.patch();
    patch.absorb(adds).absorb(lookups.iter().map(|lookup| lookup.gather));
    let shift = match norm.optional(2) {
        Some(shift) => shift.id,
        None => patch.constant(Tensor::vector(vec![0f32; norm.input(1)?.constant()?.len()])),
    };
    let (words, kinds) = (lookups[0], lookups.get(1));
    let inputs = [
        Some(words.plain_ids(&mut patch)?),
        kinds.map(|kinds| kinds.plain_ids(&mut patch)).transpose()?,
        Some(words.table.id),
        Some(places.table.id),
        kinds.map(|kinds| kinds.table.id),
        Some(norm.input(1)?.id),
        Some(shift),
        None,
        counting.is_none().then(|| places.plain_ids(&mut patch)).transpose()?,
    ];
    // ONNX Runtime insists on the second output, which describes a mask.
    let op = Operator::new("com.microsoft.EmbedLayerNormalization").with("epsilon", epsilon);
    let outputs = patch.node_with_outputs(op, inputs, if sum.sole_reader().is_some() { 2 } else { 3 });
    patch.carries_on(places.gather, outputs[0]);
    if let Some(&returned) = outputs.get(2) {
        patch.replace(sum, returned);
    }
    patch.finish(outputs[0])
}

/// Reads a sum of two or three lookups. Gives them, and the nodes that add them up.
fn summed_lookups(sum: Value) -> Match<(Vec<Lookup>, Vec<Node>)> {
    let add = sum.made_by("Add").or(sum.made_by("Sum"))?;
    let (addends, adds): (Vec<Value>, _) = match add.either(|inner, last| Ok((inner.made_by("Add")?, last))) {
        Ok((inner, last)) => (inner.inputs().chain([last]).collect(), vec![add, inner]),
        Err(_) => (add.inputs().collect(), vec![add]),
    };
    matching!(matches!(addends.len(), 2 | 3));
    Ok((addends.into_iter().map(Lookup::of).collect::<Match<_>>()?, adds))
}

impl<'a> Lookup<'a> {
    fn of(rows: Value<'a>) -> Match<Lookup<'a>> {
        let gather = rows.made_by("Gather")?;
        let [table, ids] = gather.operands()?;
        matching!(table.is_stored() && table.fact().rank() == Some(2) && Gather::of(&gather.call()?)?.axis == 0);
        Ok(Lookup { gather, table, ids })
    }

    /// The ids in int32, counted from the start of the table.
    fn plain_ids(&self, patch: &mut Patch) -> Match<ValueId> {
        let ids =
            if self.ids.fact().dtype == Some(DType::I32) { self.ids.id } else { patch.cast(self.ids.id, DType::I32) };
        if *bounds(self.ids).start() >= 0.0 {
            return Ok(ids);
        }
        let rows = self.table.shape()?[0].as_int().and_then(|rows| i32::try_from(rows).ok()).or_miss()?;
        let [zero, rows] = [0, rows].map(|number| patch.constant(Tensor::scalar(number)));
        let (is_negative, from_end) = (patch.node("Less", [ids, zero]), patch.node("Add", [ids, rows]));
        Ok(patch.node("Where", [is_negative, from_end, ids]))
    }
}

/// Whether each row of `ids` is 0, 1, 2 and so on, up to `length`.
fn counts_up(mut ids: Value, length: &Dim) -> Option<bool> {
    let is_count = |ids: Value| {
        let (numbers, last) = (ids.fact().ints()?, ids.fact().shape.as_ref()?.last()?.as_int()?);
        Some(last > 0 && numbers.iter().zip(0..).all(|(&number, index)| number == index % last))
    };
    let last = |ids: Value| ids.fact().shape.as_ref()?.last().cloned();
    while let Some(node) = ids.producer().filter(|node| node.class() == Class::Reshaping || node.is("Expand")) {
        ids = node.optional(0).filter(|&source| last(source) == last(ids))?;
    }
    let Some(node) = ids.producer() else { return Some(is_count(ids)? && last(ids)? == *length) };
    let source = node.optional(0)?;
    if node.is("Range") {
        return Some(source.scalar()? == 0.0 && node.optional(2)?.scalar()? == 1.0 && last(ids)? == *length);
    }
    // A stored count that is too short for the tokens cannot be added to them, unless it is a single 0.
    let [range] = &Slice::of(&node.call().ok().filter(|_| node.is("Slice"))?).ok()?.ranges[..] else { return None };
    let is_prefix = range.start == Some(Dim::ZERO) && range.step == Some(1) && range.end.as_ref() == Some(length);
    Some(is_prefix && range.axis + 1 == source.fact().rank()? && is_count(source)? && last(source)? != 1)
}
