//! Turning any masks into the one tensor that a fused operator adds to the scores.
//!
//! Its shape must be `[batch or 1, heads or 1, queries, keys]`. The nodes that make it are the same in every
//! layer, so common-subexpression elimination leaves one copy of them.

use super::scores::Mask;
use super::sizes::Sizes;
use crate::dim::Dim;
use crate::ir::ValueId;
use crate::ops::{Builder, Dims, broadcast_shapes};
use crate::passes::near_miss::{sizes_hint, stop_unless};
use crate::rewrite::{Match, Node, OrMiss, Value};
use crate::tensor::{DType, Tensor};

/// The sum of the masks so far.
pub struct BiasMask<'s> {
    /// The shape of the scores: batch, heads, queries, keys.
    full: [Dim; 4],
    dtype: DType,
    sizes: &'s Sizes,
    shape: Dims,
    sum: Option<ValueId>,
}

impl<'s> BiasMask<'s> {
    pub fn new(full: [Dim; 4], dtype: DType, sizes: &'s Sizes) -> BiasMask<'s> {
        BiasMask { full, dtype, sizes, shape: std::iter::repeat_n(Dim::ONE, 4).collect(), sum: None }
    }

    /// Takes in a mask that `node` applies to `scores`.
    pub fn add(&mut self, builder: &mut Builder, mask: Mask, node: Node, scores: Value) -> Match<()> {
        let dtype = self.dtype;
        stop_unless!(scores.dtype()? == dtype, node, "a mask of type {dtype}, like the queries");
        let number = |builder: &mut Builder, number: f64| -> Match<ValueId> {
            Ok(builder.constant(Tensor::from_f64s(dtype, &[], &[number])?))
        };
        self.sum = Some(match mask {
            Mask::Added(mask) => {
                let mask = self.line_up(builder, mask, node, scores)?;
                self.sum.map_or(mask, |sum| builder.node("Add", [sum, mask]))
            }
            Mask::Subtracted(mask) => {
                let mask = self.line_up(builder, mask, node, scores)?;
                match self.sum {
                    Some(sum) => builder.node("Sub", [sum, mask]),
                    None => builder.node("Neg", [mask]),
                }
            }
            Mask::Filled { condition, hides, fill } => {
                let (condition, fill) = (self.line_up(builder, condition, node, scores)?, number(builder, fill)?);
                let kept = self.sum.map_or_else(|| number(builder, 0.0), Ok)?;
                builder.node("Where", if hides { [condition, fill, kept] } else { [condition, kept, fill] })
            }
            Mask::Scaled(factor) => {
                let inputs = [self.sum.or_miss()?, number(builder, factor)?];
                builder.node("Mul", inputs)
            }
        });
        Ok(())
    }

    /// Gives a mask the four axes of the scores, and declines if it could enlarge them.
    fn line_up(&mut self, builder: &mut Builder, mask: Value, node: Node, scores: Value) -> Match<ValueId> {
        let (mut shape, applied) = (self.sizes.shape(mask)?, self.sizes.shape(scores)?);
        let (rank, [batch, heads, ..]) = (shape.len(), &self.full);
        let is_shared = shape.iter().rev().skip(2).all(|size| *size == 1);
        let mut lined_up = mask.id;
        if rank <= 4 && (is_shared || (applied.len() == 4 && applied[..2] == self.full[..2])) {
            if rank < 4 {
                lined_up = builder.unsqueeze(mask.id, (0..4 - rank as i64).collect::<Vec<_>>());
                shape.insert_many(0, std::iter::repeat_n(Dim::ONE, 4 - rank));
            }
        } else {
            // The heads are folded into the batch. A Reshape cannot work that out from no elements.
            let unfolds =
                || shape[0] == batch * heads && shape[1..].iter().all(|size| node.is_zero_only_for_empty_input(size));
            let is_folded = rank == 3 && applied.len() == 3 && (*heads == 1 || unfolds());
            stop_unless!(is_folded, node, "a mask that lines up with the batch and the heads, not a {}", mask.fact());
            lined_up = builder.unsqueeze(mask.id, [1]);
            shape.insert(1, heads.clone());
            if *heads != 1 {
                lined_up = builder.reshape(lined_up, [-1, heads.as_int().or_miss()?, 0, 0]);
                shape[0] = batch.clone();
            }
        }
        // The product with the values fails unless the number of keys stays as it is.
        let is_within = |(size, full): &(&Dim, &Dim)| {
            // A stored mask that has run out of rows would leave one query with none.
            let has_rows = || mask.producer().is_some_and(|node| node.is_zero_only_for_empty_input(size));
            full.broadcast(size).is_some_and(|both| self.sizes.size(&both) == **full)
                || (size.known_le(full) == Some(true) && has_rows())
        };
        let excess = shape.iter().zip(&self.full).take(3).find(|pair| !is_within(pair));
        let hint = sizes_hint(node, excess.into_iter().flat_map(|(size, full)| [size, full]));
        stop_unless!(
            excess.is_none(),
            node,
            "a mask within the shape of the scores, but {mask}, a {}, may broadcast the scores to a larger one{hint}",
            mask.fact()
        );
        self.shape = broadcast_shapes(&self.shape, &shape)?;
        Ok(lined_up)
    }

    /// The finished tensor. `measure` gives the number of queries (axis 2) or of keys (axis 3) as a vector.
    /// With several `groups`, the queries of that many heads follow each other.
    pub fn finish(
        self,
        builder: &mut Builder,
        mix: Node,
        groups: usize,
        mut measure: impl FnMut(&mut Builder, usize) -> ValueId,
    ) -> Match<ValueId> {
        let mut bias = self.sum.or_miss()?;
        if self.shape[2..] != self.full[2..] {
            let mut parts = vec![builder.ints([1, 1])];
            for axis in [2, 3] {
                parts.push(match self.full[axis].as_int() {
                    _ if self.shape[axis] == self.full[axis] => builder.ints([1]),
                    Some(size) => builder.ints([size]),
                    None => measure(builder, axis),
                });
            }
            let target = builder.concat(parts, 0);
            bias = builder.node("Expand", [bias, target]);
        }
        if groups > 1 && self.shape[1] != 1 {
            let fits = self.shape[1] == self.full[1] && mix.is_zero_only_for_empty_input(&self.full[3]);
            stop_unless!(fits, mix, "one mask for all heads of a group");
            bias = builder.reshape(bias, [0, self.full[1].as_int().or_miss()? / groups as i64, -1, 0]);
        } else if groups > 1 {
            let repeats = builder.ints([1, 1, groups as i64, 1]);
            bias = builder.node("Tile", [bias, repeats]);
        }
        Ok(bias)
    }
}
