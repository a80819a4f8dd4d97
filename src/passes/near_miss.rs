//! Telling users where a pattern stopped matching.
//!
//! A rule reads its pattern strictly, and most nodes that it is asked about are no such pattern at all. To tell a near
//! miss from those, it first looks around loosely, with the searches here, for what gives the pattern away.

use std::fmt::Display;

use crate::dim::Dim;
use crate::rewrite::{Miss, Node, Value, decline};

/// How many values a loose search visits.
const MAX_VISITS: usize = 24;

/// Declines because `node` is not what the pattern has in its place.
pub(super) fn stopped(node: Node, expected: impl Display) -> Miss {
    decline!("the match stopped at {node}: expected {expected}")
}

/// Declines as [`stopped`] does, unless the condition holds.
macro_rules! stop_unless {
    ($condition:expr, $node:expr, $($expected:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::passes::near_miss::stopped($node, format_args!($($expected)+)));
        }
    };
}
pub(super) use stop_unless;

/// The end of a reason about these sizes, which names the flag if the caller decides them.
pub(super) fn sizes_hint<'d>(node: Node, sizes: impl IntoIterator<Item = &'d Dim>) -> &'static str {
    let mut dynamic = sizes.into_iter().filter(|size| size.as_int().is_none()).peekable();
    let can_be_fixed = dynamic.peek().is_some() && dynamic.all(|size| node.comes_from_input_shapes(size));
    if can_be_fixed { "; fixing the sizes with `optimize --dim` may help" } else { "" }
}

/// A value and those that it is computed from by nodes that `pass`, the nearest first. Stored ones are left out.
pub(super) fn upstream<'a>(value: Value<'a>, pass: fn(Node) -> bool) -> Vec<Value<'a>> {
    search(value, |value| {
        let operands = value.producer().filter(|&node| pass(node)).into_iter().flat_map(Node::inputs);
        operands.filter(|operand| !operand.is_stored())
    })
}

/// A value and those that are computed from it by nodes that `pass`, the nearest first.
pub(super) fn downstream<'a>(value: Value<'a>, pass: fn(Node) -> bool) -> Vec<Value<'a>> {
    search(value, |value| value.readers().take(MAX_VISITS).filter(move |&node| pass(node)).flat_map(Node::outputs))
}

fn search<'a, I: Iterator<Item = Value<'a>>>(start: Value<'a>, next: impl Fn(Value<'a>) -> I) -> Vec<Value<'a>> {
    let (mut found, mut visited) = (vec![start], 0);
    while let Some(&value) = found.get(visited).filter(|_| found.len() < MAX_VISITS) {
        visited += 1;
        for other in next(value).take(MAX_VISITS) {
            if !found.contains(&other) {
                found.push(other);
            }
        }
    }
    found
}
