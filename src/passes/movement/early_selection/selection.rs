//! The positions that a Slice or Gather takes along one axis.

use crate::dim::Dim;
use crate::ir::{Operator, ValueId};
use crate::ops;
use crate::passes::movement::{constant_ranges, write_slice};
use crate::rewrite::{Match, Node, OrMiss, Patch, Value, matching};

pub(super) struct Selection<'a> {
    pub axis: usize,
    /// The size of the axis before and after.
    pub size: Dim,
    pub count: Dim,
    kind: Kind<'a>,
}

enum Kind<'a> {
    /// The start, end and step, and the ranges that the same Slice takes from other axes.
    Range([i64; 3], Vec<[i64; 4]>),
    /// A vector of positions, or a scalar, which also drops the axis.
    Indices(Value<'a>),
}

impl<'a> Selection<'a> {
    /// One selection for each axis that a node narrows, and never empties.
    pub fn all_of(root: Node<'a>) -> Match<Vec<Selection<'a>>> {
        let from = root.input(0)?.fact().shape.as_deref().or_miss()?;
        let mut found = Vec::new();
        if root.is("Gather") {
            let (axis, indices) = (ops::Gather::of(&root.call()?)?.axis, root.input(1)?);
            let count = indices.fact().element_count().or_miss()?;
            matching!(indices.fact().rank() <= Some(1) && count.as_int() > Some(0));
            found.push(Selection { axis, size: from[axis].clone(), count, kind: Kind::Indices(indices) });
        } else {
            let (ranges, to) = (constant_ranges(root).ok().or_miss()?, root.output()?.fact().shape.as_ref().or_miss()?);
            for &[axis, start, end, step] in &ranges {
                let (size, count) = (from[axis as usize].clone(), to[axis as usize].clone());
                // An operator may fail on an empty operand. The first or last few are none only if there are none.
                let takes_an_end = (start == 0 && end > 0) || (start < 0 && end >= i32::MAX.into());
                if step > 0 && (takes_an_end || root.is_never_zero(&count)) {
                    let others = ranges.iter().copied().filter(|range| range[0] != axis).collect();
                    found.push(Selection {
                        axis: axis as usize,
                        size,
                        count,
                        kind: Kind::Range([start, end, step], others),
                    });
                }
            }
        }
        found.retain(|selection| selection.size != 1 && selection.count != selection.size);
        Ok(found)
    }

    /// Takes the same positions from an axis of other data, and keeps that axis.
    pub fn apply(&self, patch: &mut Patch, data: ValueId, axis: usize) -> ValueId {
        match self.kind {
            Kind::Range([start, end, step], _) => write_slice(patch, data, &[[axis as i64, start, end, step]]),
            Kind::Indices(indices) => {
                let vector = match indices.fact().ints() {
                    _ if indices.fact().rank() == Some(1) => indices.id,
                    Some(position) => patch.ints(position),
                    None => patch.unsqueeze(indices.id, [0]),
                };
                patch.node(Operator::new("Gather").with("axis", axis as i64), [data, vector])
            }
        }
    }

    /// Does what else the original node did, to data from which the positions are selected already.
    pub fn finish(&self, patch: &mut Patch, selected: ValueId) -> ValueId {
        match &self.kind {
            Kind::Range(_, others) if !others.is_empty() => write_slice(patch, selected, others),
            Kind::Indices(indices) if indices.fact().rank() == Some(0) => patch.squeeze(selected, [self.axis as i64]),
            _ => selected,
        }
    }
}
