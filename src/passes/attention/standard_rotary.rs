//! ```text
//! y = x·cos + Concat(-x₂, x₁)·sin, where x₁ and x₂ are the halves of each head
//!   =>   y = RotaryEmbedding(x, first half of cos, first half of sin)
//! ```
//!
//! The pattern and its conditions are those of [`rotary`](super::rotary); the result is ONNX's own operator, from
//! opset 23 on. Without position ids it takes the angles as `[batch, length, size / 2]`, so angles that the whole
//! batch shares are repeated for each row.

use super::rotation::Rotation;
use crate::ir::Operator;
use crate::passes::guards::check_not_empty;
use crate::rewrite::{Answer, Node, Pass, Rule, require};

pub const PASS: Pass = Pass::rounding(
    "standard-rotary-embedding",
    "Fuses the rotation of queries and keys by their position into ONNX's RotaryEmbedding",
    &[Rule::on(&["Add"], fuse)],
);

fn fuse(add: Node) -> Answer {
    let rotation = Rotation::of(add)?;
    require!(add.opset() >= 23, "RotaryEmbedding needs opset 23, and the model has {}; try --opset 23", add.opset());
    let (heads, mut patch) = (&rotation.heads, add.patch());
    check_not_empty(&PASS, add, [&heads.batch, &heads.length])?;
    patch.absorb(rotation.nodes);
    let rows = rotation.rows();
    let input = rows.as_ref().map_or(rotation.x.id, |rows| rows.as_rows(&mut patch));

    let repeats = (!rotation.per_row && heads.batch != 1).then(|| match heads.batch.as_int() {
        Some(batch) => patch.ints([batch, 1, 1]),
        None => {
            let parts = [patch.node(Operator::new("Shape").with("end", 1), [input]), patch.ints([1, 1])];
            patch.concat(parts, 0)
        }
    });
    let half = heads.size as i64 / 2;
    let [cos, sin] = rotation.angles.map(|table| {
        let first = patch.slice(table.id, &[[-1, 0, half]]);
        let per_token = patch.reshape(first, [if rotation.per_row { 0 } else { 1 }, -1, half]);
        repeats.map_or(per_token, |repeats| patch.node("Expand", [per_token, repeats]))
    });
    let op = Operator::new("RotaryEmbedding").with("num_heads", heads.count as i64);
    let turned = patch.node(op, [input, cos, sin]);
    let result = if rows.is_some() { heads.split(&mut patch, turned) } else { turned };
    patch.finish(result)
}
