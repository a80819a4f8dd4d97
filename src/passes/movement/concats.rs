//! ```text
//! Concat(Concat(a, b), c)      =>   Concat(a, b, c)
//! Concat(a, empty)             =>   Concat(a)
//! Concat(Split(x))             =>   x
//! Slice(Concat(a, b), b's run) =>   b
//! ```
//!
//! All of these need the same axis on both nodes. An operand is empty only if its size on that axis is 0 in every
//! run: a key/value cache that merely starts out empty stays.

use super::{static_size, taken_run};
use crate::ir::ValueId;
use crate::ops;
use crate::rewrite::{Answer, Match, Miss, Node, OrMiss, Pass, Rule, Value, matching};

pub const PASS: Pass = Pass::exact(
    "concats",
    "Flattens nested Concats, and cancels Concat against Split and Slice",
    &[Rule::on(&["Concat"], regroup), Rule::on(&["Slice", "Gather"], pick_operand)],
);

/// Flattening a long chain one link at a time would take quadratic time.
const MAX_OPERANDS: usize = 256;

fn axis_of(concat: Node) -> Match<usize> {
    ops::Concat::of(&concat.call()?).ok().map(|concat| concat.axis).or_miss()
}

fn regroup(concat: Node) -> Answer {
    let (axis, operands) = (axis_of(concat)?, concat.inputs().collect::<Vec<_>>());
    let mut regrouped: Vec<ValueId> = Vec::new();
    let mut rest = operands.as_slice();
    while let [operand, ..] = *rest {
        let is_private = |inner: &Node| operand.sole_reader().is_some() && inner.shares_graph(concat);
        let is_short = |inner: &Node| inner.input_slots().len() + operands.len() <= MAX_OPERANDS;
        let nested = operand.made_by("Concat").ok().filter(|inner| is_private(inner) && is_short(inner));
        let mut taken = 1;
        if let Some(inner) = nested.filter(|&inner| axis_of(inner) == Ok(axis)) {
            regrouped.extend(inner.inputs().map(|input| input.id));
        } else if let Ok((whole, parts)) = rejoined(rest, axis) {
            regrouped.push(whole.id);
            taken = parts;
        } else if static_size(operand, axis) != Some(0) {
            regrouped.push(operand.id);
        }
        rest = &rest[taken..];
    }
    matching!(!regrouped.is_empty() && !regrouped.iter().eq(operands.iter().map(|operand| &operand.id)));
    let mut patch = concat.patch();
    let result = if let [only] = *regrouped { only } else { patch.node(concat.op().clone(), regrouped) };
    patch.finish(result)
}

/// The tensor whose Split the operands start with, all parts in order, and the number of parts.
fn rejoined<'a>(operands: &[Value<'a>], axis: usize) -> Match<(Value<'a>, usize)> {
    let split = operands[0].made_by("Split")?;
    let parts = split.model()[split.id].outputs();
    matching!(ops::Split::of(&split.call()?)?.axis == axis);
    matching!(parts.iter().copied().eq(operands.iter().take(parts.len()).map(|operand| Some(operand.id))));
    Ok((split.input(0)?, parts.len()))
}

fn pick_operand(node: Node) -> Answer {
    let concat = node.input(0)?.made_by("Concat")?;
    let (axis, run) = taken_run(node)?;
    matching!(axis == axis_of(concat)? && node.output()?.fact().rank() == node.input(0)?.fact().rank());
    let mut start = 0usize;
    for operand in concat.inputs() {
        let end = start.saturating_add(static_size(operand, axis).or_miss()?);
        if run == (start..end) {
            return node.forward(operand);
        }
        start = end;
    }
    Err(Miss::NoMatch)
}
