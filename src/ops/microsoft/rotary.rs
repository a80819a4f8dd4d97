//! ONNX Runtime's `RotaryEmbedding`, which turns pairs of a head's elements by angles that depend on the position.

use smallvec::smallvec;

use crate::error::{Result, ensure, unsupported};
use crate::ir::{Operator, ValueId, ValueList};
use crate::ops::Fallback::Int;
use crate::ops::compute::support::{like_input, positive_attribute};
use crate::ops::formula::{self, Formula, rank_of, static_size};
use crate::ops::{Builder, Call, Op};

pub(in crate::ops) const OPS: &[Op] = &[Op::new("com.microsoft.RotaryEmbedding", 1)
    .nonstandard()
    .inputs(4, 4)
    .defaults(&[("interleaved", Int(0)), ("num_heads", Int(0)), ("rotary_embedding_dim", Int(0))])
    .infer(like_input)
    .evaluate(formula::evaluate)
    .expand(expand)];

/// No real head is wider. The bound keeps a malformed model from asking for a huge list of indices.
pub(super) const MAX_HEAD_SIZE: usize = 1 << 16;

/// `com.microsoft.RotaryEmbedding(x, positions, cosines, sines)`. `x` is `[batch, length, heads · size]` or
/// `[batch, heads, length, size]`. The positions pick rows of the two tables; a single one starts a run.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct RotaryEmbedding {
    /// The size of a head.
    pub head_size: usize,
    /// The pairs that turn. Further elements of a head pass through.
    pub pairs: usize,
    /// Whether a pair is two neighbours, and not two elements that lie `pairs` apart.
    pub interleaved: bool,
}

impl RotaryEmbedding {
    /// Fails if the widths are not fixed.
    pub fn of(call: &Call) -> Result<RotaryEmbedding> {
        if call.attributes.int("is_packed_batching")?.is_some_and(|packed| packed != 0) {
            return Err(unsupported!("packed batches are not implemented"));
        }
        let (width, pairs) = (static_size(call, 0, -1)?, static_size(call, 2, -1)?);
        let (head_size, pairs) = match (rank_of(call, 0)?, call.int("rotary_embedding_dim")?) {
            (4, 0) => (width, pairs),
            (_, 0) => (pairs.saturating_mul(2), pairs),
            (rank, _) => {
                let heads = if rank == 4 { 1 } else { positive_attribute(call, "num_heads")? };
                (width / heads, positive_attribute(call, "rotary_embedding_dim")? / 2)
            }
        };
        RotaryEmbedding::checked(call, head_size, pairs)
    }

    /// The view of any call whose input 0 has such heads.
    pub(in crate::ops) fn checked(call: &Call, head_size: usize, pairs: usize) -> Result<RotaryEmbedding> {
        let width = static_size(call, 0, -1)?;
        let fits = pairs > 0 && pairs <= head_size / 2 && head_size <= MAX_HEAD_SIZE && width % head_size == 0;
        ensure!(fits, "{pairs} pairs do not fit heads of {head_size} in a width of {width}");
        Ok(RotaryEmbedding { head_size, pairs, interleaved: call.flag("interleaved")? })
    }
}

fn expand(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    let (mut f, view) = (Formula::new(call, operands, builder), RotaryEmbedding::of(call)?);
    let (x, mut positions, has_heads) = (f.input(0)?, f.input(1)?, rank_of(call, 0)? == 4);
    if rank_of(call, 1)? < 2 {
        let length = f.size(x, if has_heads { 2 } else { 1 });
        let steps = f.count_to(length);
        let run = f.node("Add", [steps, positions]);
        positions = f.unsqueeze(run, [0]);
    }
    let positions = f.unsqueeze(positions, [if has_heads { 1 } else { 2 }]);
    let angles = [f.input(2)?, f.input(3)?].map(|table| f.node("Gather", [table, positions]));
    view.turn(call, &mut f, angles)
}

impl RotaryEmbedding {
    /// Turns input 0 by angles that broadcast over its heads.
    pub(in crate::ops) fn turn(&self, call: &Call, f: &mut Formula, angles: [ValueId; 2]) -> Result<ValueList> {
        let (x, has_heads) = (f.input(0)?, rank_of(call, 0)? == 4);
        let (width, size) = (static_size(call, 0, -1)? as i64, self.head_size as i64);
        let heads = if has_heads { x } else { f.reshape(x, [0, 0, width / size, size]) };
        let turned = self.turn_heads(f, heads, angles);
        Ok(smallvec![Some(if has_heads { turned } else { f.reshape(turned, [0, 0, width]) })])
    }

    /// Turns a tensor of four axes, the last of which is one head.
    pub(super) fn turn_heads(&self, f: &mut Formula, mut heads: ValueId, [cos, sin]: [ValueId; 2]) -> ValueId {
        let (size, pairs) = (self.head_size as i64, self.pairs as i64);
        let reorder = |f: &mut Formula, x, indices: Vec<i64>| {
            let indices = f.ints(indices);
            f.node(Operator::new("Gather").with("axis", 3), [x, indices])
        };
        let rest = 2 * pairs..size;
        if self.interleaved {
            let order = (0..pairs).map(|i| 2 * i).chain((0..pairs).map(|i| 2 * i + 1));
            heads = reorder(f, heads, order.chain(rest.clone()).collect());
        }
        let mut parts = f.split(heads, 3, &[pairs, pairs, size - 2 * pairs][..if rest.is_empty() { 2 } else { 3 }]);
        let (first, second) = (parts[0], parts[1]);
        let [a, b, c, d] = [[first, cos], [second, sin], [second, cos], [first, sin]].map(|pair| f.node("Mul", pair));
        (parts[0], parts[1]) = (f.node("Sub", [a, b]), f.node("Add", [c, d]));
        let mut turned = f.concat(parts, 3);
        if self.interleaved {
            turned = reorder(f, turned, (0..pairs).flat_map(|i| [i, pairs + i]).chain(rest).collect());
        }
        turned
    }
}
