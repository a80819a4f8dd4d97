//! ```text
//! Slice(Slice(x, rows), columns)   =>   Slice(x, rows and columns)
//! Gather(x, 0), on an axis of size 1   =>   Squeeze(x)
//! ```
//!
//! Exporters write one Slice per axis, and each makes a copy. Slices of different axes commute, so their
//! parameters are simply listed together. It declines for two Slices of one axis, whose clamping does not
//! compose, and for computed bounds, which would take more nodes to join than are saved.

use super::{constant_ranges, static_size, taken_run, write_slice};
use crate::rewrite::{Answer, Node, Pass, Rule, matching, require};

pub const PASS: Pass = Pass::exact(
    "slice-chains",
    "Merges Slices of different axes, and turns a Gather that drops an axis of 1 into Squeeze",
    &[Rule::on(&["Slice"], merge), Rule::on(&["Gather"], squeeze)],
);

fn merge(second: Node) -> Answer {
    let first = second.input(0)?.made_by("Slice")?;
    let mut ranges = [constant_ranges(first)?, constant_ranges(second)?].concat();
    ranges.sort_unstable();
    require!(ranges.windows(2).all(|pair| pair[0][0] != pair[1][0]), "{first} and {second} narrow the same axis");

    let (data, mut patch) = (first.input(0)?.id, second.patch());
    let merged = write_slice(&mut patch, data, &ranges);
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
