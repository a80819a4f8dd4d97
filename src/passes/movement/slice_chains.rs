//! ```text
//! Slice(Slice(x, rows), columns)   =>   Slice(x, rows and columns)
//! Gather(x, 0), on an axis of size 1   =>   Squeeze(x)
//! ```
//!
//! Exporters write one Slice per axis, and each makes a copy. Slices of different axes commute, so their
//! parameters are simply listed together. It declines for two Slices of one axis, whose clamping does not
//! compose, and for computed bounds, which would take more nodes to join than are saved.

use super::{static_size, taken_run};
use crate::ops;
use crate::rewrite::{Answer, Match, Node, Pass, Rule, decline, matching, require};

pub const PASS: Pass = Pass::exact(
    "slice-chains",
    "Merges Slices of different axes, and turns a Gather that drops an axis of 1 into Squeeze",
    &[Rule::on(&["Slice"], merge), Rule::on(&["Gather"], squeeze)],
);

/// `[axis, start, end, step]` for each sliced axis.
fn constant_ranges(slice: Node) -> Match<Vec<[i64; 4]>> {
    let numbers = |range: &ops::SliceRange| {
        Some([range.axis as i64, range.start.as_ref()?.as_int()?, range.end.as_ref()?.as_int()?, range.step?])
    };
    let ranges: Option<_> = ops::Slice::of(&slice.call()?)?.ranges.iter().map(numbers).collect();
    ranges.ok_or_else(|| decline!("the bounds of {slice} are computed at run time"))
}

fn merge(second: Node) -> Answer {
    let first = second.input(0)?.made_by("Slice")?;
    let mut ranges = [constant_ranges(first)?, constant_ranges(second)?].concat();
    ranges.sort_unstable();
    require!(ranges.windows(2).all(|pair| pair[0][0] != pair[1][0]), "{first} and {second} narrow the same axis");

    let (data, mut patch) = (first.input(0)?.id, second.patch());
    let merged = if ranges.iter().all(|&[.., step]| step == 1) {
        patch.slice(data, &ranges.iter().map(|&[axis, start, end, _]| [axis, start, end]).collect::<Vec<_>>())
    } else {
        let [axes, starts, ends, steps] =
            [0, 1, 2, 3].map(|part| patch.ints(ranges.iter().map(|range| range[part]).collect::<Vec<_>>()));
        patch.node("Slice", [data, starts, ends, axes, steps])
    };
    patch.absorb([first]);
    patch.finish(merged)
}

fn squeeze(gather: Node) -> Answer {
    let [data, index] = gather.operands()?;
    // Sizes have their own pass, which writes Gathers.
    matching!(index.fact().rank() == Some(0) && data.fact().known_elements().is_none());
    let (axis, _) = taken_run(gather)?;
    matching!(static_size(data, axis) == Some(1));
    let mut patch = gather.patch();
    let squeezed = patch.squeeze(data.id, [axis as i64]);
    patch.finish(squeezed)
}
