//! ```text
//! y = Conv(x[N,C,L], w)     =>   y = Squeeze(Conv(x[N,C,1,L], w))
//! y = Conv(x[N,C,L,1], w)   =>   the same, reshaped to a column
//! ```
//!
//! Runtimes keep their best kernels for two spatial axes, and vectorize them along the last. A signal, or an image of
//! one column, lies in memory just like an image of one row, so only the shapes change.
//!
//! The second rule moves the Squeeze past elementwise operators. It then meets the next Conv's Unsqueeze, and the
//! runtime can keep its own layout from one convolution to the next.

use crate::ir::ValueId;
use crate::ops::{Class, Conv};
use crate::rewrite::{Answer, Node, Pass, Patch, Roots, Rule, Value, matching, require};

pub const PASS: Pass = Pass::rounding(
    "conv-as-row",
    "Computes a convolution along one axis as one over an image of a single row",
    &[
        Rule::on(&["Conv"], rewrite),
        Rule::new(Roots::Class(Class::Unary), stay_in_row),
        Rule::new(Roots::Class(Class::Broadcasting), stay_in_row),
    ],
)
.offering_alternatives();

fn rewrite(conv: Node) -> Answer {
    let (x, weights, window) = (conv.input(0)?, conv.input(1)?, Conv::of(&conv.call()?)?.window);
    let is_column = window.rank() == 2 && window.kernel[1] == 1 && window.kernel[0] > 1;
    matching!(window.rank() == 1 || is_column);
    matching!(x.rank()? == window.rank() + 2);
    if is_column {
        let is_single = x.shape()?[3] == 1 && window.pads[1] + window.pads[3] == 0;
        require!(is_single, "{x} or its result may have more than one column");
    }
    conv.offer(&PASS, "row", true)?;

    let mut op = conv.op().clone();
    let lists = [("kernel_shape", &window.kernel), ("strides", &window.strides), ("dilations", &window.dilations)];
    lists.into_iter().for_each(|(name, list)| op.attributes.set(name, &[1, list[0]][..]));
    if op.attributes.remove("pads").is_some() {
        op.attributes.set("pads", &[0, window.pads[0], 0, window.pads[window.rank()]][..]);
    }
    let mut patch = conv.patch();
    let [x, weights] = [x, weights].map(|value| {
        let signal = if is_column { patch.squeeze(value.id, [3]) } else { value.id };
        Some(patch.unsqueeze(signal, [2]))
    });
    let row = patch.node(op, [x, weights, conv.optional(2).map(ValueId::from)]);
    let signal = patch.squeeze(row, [2]);
    let result = if is_column { patch.unsqueeze(signal, [3]) } else { signal };
    patch.finish(result)
}

fn stay_in_row(node: Node) -> Answer {
    matching!(node.applies(&PASS) && node.output()?.fact().rank() == Some(3));
    matching!(node.inputs().any(|input| row_behind(input).is_some()));
    let mut patch = node.patch();
    let mut changes = Vec::new();
    for slot in 0..node.input_slots().len() {
        if let Some(input) = node.optional(slot) {
            changes.push((slot, as_row(&mut patch, input, input.rank()?)));
        }
    }
    let row = patch.copy_first(node, &changes)?;
    let result = patch.squeeze(row, [2]);
    patch.finish(result)
}

/// The image of one row that a signal was squeezed out of.
fn row_behind(signal: Value<'_>) -> Option<Value<'_>> {
    let row = signal.made_by("Squeeze").ok()?.optional(0)?;
    let ([batch, channels, height, width], shape) = (row.shape().ok()?, signal.shape().ok()?) else { return None };
    (*height == 1 && shape.iter().eq([batch, channels, width])).then_some(row)
}

fn as_row(patch: &mut Patch, operand: Value, rank: usize) -> ValueId {
    match row_behind(operand) {
        Some(row) => row.id,
        None if rank < 2 => operand.id,
        None => patch.unsqueeze(operand.id, [rank as i64 - 1]),
    }
}
