//! Turning any masks into the one tensor that a fused operator adds to the scores.
//!
//! Its shape must be `[batch or 1, heads or 1, queries, keys]`. The nodes that make it are the same in every
//! layer, so common-subexpression elimination leaves one copy of them.

use super::scores::Mask;
use crate::dim::Dim;
use crate::ir::ValueId;
use crate::ops::{Builder, Dims, broadcast_shapes};
use crate::rewrite::{Match, OrMiss, Value, require};
use crate::tensor::{DType, Tensor};

/// The sum of the masks so far.
pub struct BiasMask {
    /// The shape of the scores: batch, heads, queries, keys.
    full: [Dim; 4],
    dtype: DType,
    shape: Dims,
    sum: Option<ValueId>,
}

impl BiasMask {
    pub fn new(full: [Dim; 4], dtype: DType) -> BiasMask {
        BiasMask { full, dtype, shape: std::iter::repeat_n(Dim::ONE, 4).collect(), sum: None }
    }

    /// Takes in a mask that applies to `scores`.
    pub fn add(&mut self, builder: &mut Builder, mask: Mask, scores: Value) -> Match<()> {
        require!(scores.dtype()? == self.dtype, "{scores} is masked in another type than {}", self.dtype);
        self.sum = Some(match mask {
            Mask::Added(mask) => {
                let mask = self.line_up(builder, mask, scores)?;
                self.sum.map_or(mask, |sum| builder.node("Add", [sum, mask]))
            }
            Mask::Filled { condition, hides, fill } => {
                let condition = self.line_up(builder, condition, scores)?;
                let fill = builder.constant(fill.constant()?.reshape(&[])?);
                let zero = Tensor::from_f64s(self.dtype, &[], &[0.0])?;
                let kept = self.sum.unwrap_or_else(|| builder.constant(zero));
                builder.node("Where", if hides { [condition, fill, kept] } else { [condition, kept, fill] })
            }
        });
        Ok(())
    }

    /// Gives a mask the four axes of the scores, and declines if it could enlarge them.
    fn line_up(&mut self, builder: &mut Builder, mask: Value, scores: Value) -> Match<ValueId> {
        let (own, applied) = (mask.shape()?, scores.shape()?);
        let is_shared = own.iter().rev().skip(2).all(|size| *size == 1);
        let added: Vec<usize> =
            if own.len() <= 4 && (is_shared || (applied.len() == 4 && applied[..2] == self.full[..2])) {
                (0..4 - own.len()).collect()
            } else {
                let has_one_head = own.len() == 3 && applied.len() == 3 && self.full[1] == 1;
                require!(has_one_head, "{mask}, a {}, does not line up with the heads", mask.fact());
                vec![1]
            };
        let mut shape: Dims = own.iter().cloned().collect();
        added.iter().for_each(|&axis| shape.insert(axis, Dim::ONE));
        // The product with the values fails unless the number of keys stays as it is.
        let is_within = |(size, full): (&Dim, &Dim)| {
            // A stored mask that has run out of rows would leave one query with none.
            let has_rows = || mask.producer().is_some_and(|node| node.is_zero_only_for_empty_input(size));
            full.broadcast(size).as_ref() == Some(full) || (size.known_le(full) == Some(true) && has_rows())
        };
        let fits = shape.iter().zip(&self.full).take(3).all(is_within);
        require!(fits, "{mask}, a {}, may broadcast the scores to a larger shape", mask.fact());
        self.shape = broadcast_shapes(&self.shape, &shape)?;
        let axes: Vec<i64> = added.iter().map(|&axis| axis as i64).collect();
        Ok(if axes.is_empty() { mask.id } else { builder.unsqueeze(mask.id, axes) })
    }

    /// The finished tensor. `measure` gives the number of queries (axis 2) or of keys (axis 3) as a vector.
    /// With several `groups`, the queries are repeated that often.
    pub fn finish(
        self,
        builder: &mut Builder,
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
        if groups > 1 {
            require!(self.shape[1] == 1, "the heads of a group have masks of their own");
            let repeats = builder.ints([1, 1, groups as i64, 1]);
            bias = builder.node("Tile", [bias, repeats]);
        }
        Ok(bias)
    }
}
