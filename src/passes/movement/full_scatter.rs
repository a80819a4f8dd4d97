//! ```text
//! y = ScatterND(x, the coordinates of every element of x, updates)   =>   updates
//! ```
//!
//! This is how `x[:, :, :, :] = updates` is exported, for one in the causal mask of a decoder: a Range for each
//! axis, expanded to a full grid and joined along a last axis. If position `p` of the grid holds the coordinates
//! `p`, every element is overwritten by the update at the same position.
//!
//! It declines if any coordinate is something else, or if updates are combined with the data rather than stored.

use crate::dim::Dim;
use crate::ops::{self, Class};
use crate::rewrite::{Answer, Node, Pass, Rule, Value, matching, require};

pub const PASS: Pass = Pass::exact(
    "full-scatter",
    "Removes a ScatterND that overwrites every element in place",
    &[Rule::on(&["ScatterND"], overwrite)],
);

fn overwrite(scatter: Node) -> Answer {
    let [data, indices, updates] = scatter.operands()?;
    let grid = indices.made_by("Concat")?;
    matching!(data.has_shape_of(updates));
    let (sizes, depth) = (data.shape()?, grid.input_slots().len());
    let expected: Vec<Dim> = sizes.iter().take(depth).cloned().chain([Dim::ONE]).collect();
    matching!(ops::Concat::of(&grid.call()?)?.axis == depth);
    for (axis, coordinate) in grid.inputs().enumerate() {
        let counts = coordinate.shape()? == expected && counts_along(coordinate, axis);
        require!(counts, "coordinate {axis} of {indices} is not known to run through its axis in order");
    }
    let reduction = scatter.op().attributes.string("reduction")?.unwrap_or("none");
    require!(reduction == "none", "{scatter} combines updates with the data, by {reduction}");
    scatter.forward(updates)
}

/// Whether each element of a tensor is its own index along `axis`.
fn counts_along(value: Value, axis: usize) -> bool {
    let Some(sizes) = value.fact().shape.as_deref() else { return false };
    if let (Some(numbers), Some(shape)) = (value.fact().ints(), value.fact().static_shape()) {
        let stride: usize = shape[axis + 1..].iter().product();
        return numbers.iter().enumerate().all(|(at, &number)| number == (at / stride % shape[axis]) as i64);
    }
    let Some(node) = value.producer() else { return false };
    let Some((source, from)) = node.optional(0).and_then(|source| Some((source, source.fact().shape.as_deref()?)))
    else {
        return false;
    };
    let is_all_zero =
        || sizes[axis] == 1 && source.fact().ints().is_some_and(|numbers| numbers.iter().all(|&n| n == 0));
    if node.is("Range") {
        source.scalar() == Some(0.0) && node.optional(2).and_then(Value::scalar) == Some(1.0)
    } else if node.is("Expand") {
        let aligned = (axis + from.len()).checked_sub(sizes.len());
        is_all_zero() || aligned.is_some_and(|aligned| from[aligned] == sizes[axis] && counts_along(source, aligned))
    } else if node.class() == Class::Reshaping {
        // An axis survives a reshape if it keeps its size and the number of elements behind it.
        let behind = |sizes: &[Dim], axis: usize| sizes[axis + 1..].iter().cloned().product::<Dim>();
        let survives = |&old: &usize| from[old] == sizes[axis] && behind(from, old) == behind(sizes, axis);
        (0..from.len()).find(survives).is_some_and(|old| counts_along(source, old))
    } else {
        false
    }
}
