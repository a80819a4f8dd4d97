//! Passes on operators that select, join and copy elements.

pub mod broadcasts;
pub mod concats;
pub mod early_selection;
pub mod full_scatter;
pub mod gathers_to_split;
pub mod slice_chains;
pub mod space_to_depth;

use crate::dim::Dim;
use crate::ir::ValueId;
use crate::ops;
use crate::rewrite::{Match, Node, OrMiss, Patch, Value, decline, matching};

/// What a Slice takes from one axis: `count` elements, `step` apart, from `first` on.
#[derive(Clone, Debug, PartialEq)]
struct Stretch {
    first: Dim,
    count: Dim,
    step: i64,
}

impl Stretch {
    fn whole(size: &Dim) -> Stretch {
        Stretch { first: Dim::ZERO, count: size.clone(), step: 1 }
    }
}

/// The one axis that a Slice or Gather narrows, and the run of elements that it takes there.
fn taken_run(node: Node) -> Match<(usize, std::ops::Range<usize>)> {
    let sizes = node.input(0)?.fact().shape.as_ref().or_miss()?;
    if node.is("Gather") {
        let axis = ops::Gather::of(&node.call()?)?.axis;
        let (indices, size) = (node.input(1)?, sizes[axis].as_int().or_miss()?);
        matching!(indices.fact().rank() <= Some(1));
        let indices: Vec<i64> =
            indices.fact().ints().or_miss()?.iter().map(|&i| if i < 0 { i + size } else { i }).collect();
        let (&first, &last) = indices.first().zip(indices.last()).or_miss()?;
        matching!(0 <= first && last < size && indices.iter().copied().eq(first..=last));
        return Ok((axis, first as usize..last as usize + 1));
    }
    matching!(node.is("Slice"));
    let mut narrowed = None;
    for range in ops::Slice::of(&node.call()?).ok().or_miss()?.ranges {
        let (first, count) = range.resolve(&sizes[range.axis]).or_miss()?;
        let stretch = Stretch { first, count, step: range.step.or_miss()? };
        if stretch != Stretch::whole(&sizes[range.axis]) {
            let (first, count) = stretch.first.as_usize().zip(stretch.count.as_usize()).or_miss()?;
            matching!(stretch.step == 1 && count > 0 && narrowed.replace((range.axis, first..first + count)).is_none());
        }
    }
    narrowed.or_miss()
}

/// The size of one axis, if it is a number.
fn static_size(value: Value, axis: usize) -> Option<usize> {
    value.fact().shape.as_ref()?.get(axis)?.as_usize()
}

/// `[axis, start, end, step]` for each sliced axis.
fn constant_ranges(slice: Node) -> Match<Vec<[i64; 4]>> {
    let numbers = |range: &ops::SliceRange| {
        Some([range.axis as i64, range.start.as_ref()?.as_int()?, range.end.as_ref()?.as_int()?, range.step?])
    };
    let ranges: Option<_> = ops::Slice::of(&slice.call()?)?.ranges.iter().map(numbers).collect();
    ranges.ok_or_else(|| decline!("the bounds of {slice} are computed at run time"))
}

/// A Slice of such ranges.
fn write_slice(patch: &mut Patch, data: ValueId, ranges: &[[i64; 4]]) -> ValueId {
    if ranges.iter().all(|&[.., step]| step == 1) {
        return patch.slice(data, &ranges.iter().map(|&[axis, start, end, _]| [axis, start, end]).collect::<Vec<_>>());
    }
    let [axes, starts, ends, steps] =
        [0, 1, 2, 3].map(|part| patch.ints(ranges.iter().map(|range| range[part]).collect::<Vec<_>>()));
    patch.node("Slice", [data, starts, ends, axes, steps])
}
