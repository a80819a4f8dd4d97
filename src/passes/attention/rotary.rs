//! ```text
//! y = x·cos + Concat(-x₂, x₁)·sin, where x₁ and x₂ are the halves of each head
//!   =>   y = com.microsoft.RotaryEmbedding(x, 0 1 2 ..., first half of cos, first half of sin)
//! ```
//!
//! The operator looks its angles up in tables, by position. The tables here are the very `cos` and `sin` that the
//! model computes, with one row for each token, so any position ids and any scaling of frequencies keep their
//! effect. Where it can, the operator runs before the split into heads, which leaves that split to attention.
//!
//! One angle turns an element of each half, so both halves of `cos`, and of `sin`, must provably be equal. All
//! heads must share them.

use super::rotation::Rotation;
use crate::ir::{Operator, ValueId};
use crate::ops::Builder;
use crate::passes::guards::check_not_empty;
use crate::rewrite::{Answer, Node, Pass, Rule};
use crate::tensor::Tensor;

pub const PASS: Pass = Pass::rounding(
    "rotary-embedding",
    "Fuses the rotation of queries and keys by their position into RotaryEmbedding",
    &[Rule::on(&["Add"], fuse)],
)
.for_onnx_runtime();

fn fuse(add: Node) -> Answer {
    let rotation = Rotation::of(add)?;
    check_not_empty(&PASS, add, [&rotation.heads.batch, &rotation.heads.length])?;
    let mut patch = add.patch();
    patch.absorb(rotation.nodes);
    let positions = if rotation.per_row { row_numbers(&mut patch, rotation.angles[0].id) } else { patch.ints([0]) };
    let half = rotation.heads.size as i64 / 2;
    let [cos, sin] = rotation.angles.map(|table| {
        let first = patch.slice(table.id, &[[-1, 0, half]]);
        patch.reshape(first, [-1, half])
    });
    let rows = rotation.rows();
    let input = rows.as_ref().map_or(rotation.x.id, |rows| rows.as_rows(&mut patch));
    let turned = patch.node(Operator::new("com.microsoft.RotaryEmbedding"), [input, positions, cos, sin]);
    let result = if rows.is_some() { rotation.heads.split(&mut patch, turned) } else { turned };
    patch.finish(result)
}

/// `[batch, length]`, counting up from 0, for a table of `[batch, 1, length, size]`.
fn row_numbers(builder: &mut Builder, table: ValueId) -> ValueId {
    let inputs = [builder.node("Shape", [table]), builder.ints([0, 2])];
    let sizes = builder.node("Gather", inputs);
    let count = builder.reduce("ReduceProd", sizes, [0], false);
    let [start, step] = [0i64, 1].map(|number| builder.constant(Tensor::scalar(number)));
    let numbers = builder.node("Range", [start, count, step]);
    builder.node("Reshape", [numbers, sizes])
}
