//! ```text
//! y = Slice(LayerNormalization(Add(x, MatMul(h, w))), -1:, axis 1)
//!   =>   y = LayerNormalization(Add(Slice(x, -1:, axis 1), MatMul(Slice(h, -1:, axis 1), w)))
//! ```
//!
//! A classifier reads one token of its last layer, and a decoder the last position. Where the operator table says that
//! an axis of a result only follows axes of the inputs, those positions can be selected from the inputs, and the others
//! are never computed. In a transformer this reaches through the last feed-forward block and the query side of the last
//! attention, and ends where keys and values need every token.
//!
//! A node moves behind the selection only if nothing else reads its result. Each of its operands must be known to have
//! either the whole axis or size 1 there, and the selection may be empty only if the axis is. The pass declines unless
//! it saves a good part of the cost, and it leaves alone what runtimes fuse with a product or with a quantizer.

mod region;
mod selection;

use crate::rewrite::{Answer, Match, Miss, Node, Pass, Patch, Rule, USUAL_OPEN_SIZE, decline, matching, require};
use region::Region;
use selection::Selection;

pub const PASS: Pass = Pass::rounding(
    "early-selection",
    "Moves a Slice or Gather up, so that only the positions that are read are computed",
    &[Rule::on(&["Slice", "Gather"], hoist)],
);

/// The rewritten nodes may cost at most this share of what they did.
const MAX_SHARE: f64 = 0.75;

/// And this share if every open axis has size 1, where there may be nothing to save.
const MAX_SHARE_AT_WORST: f64 = 1.03;

fn hoist(root: Node) -> Answer {
    let data = root.input(0)?;
    // Sizes have their own pass, which writes Gathers.
    matching!(data.producer().is_some() && data.fact().elements().is_none() && !data.is_constant());
    let mut miss = Miss::NoMatch;
    for selection in Selection::all_of(root)? {
        match select_early(root, &selection) {
            Ok(patch) => return Ok(patch),
            Err(other) => miss = miss.or(other),
        }
    }
    Err(miss)
}

fn select_early<'a>(root: Node<'a>, selection: &Selection<'a>) -> Answer {
    let region = Region::behind(root, selection)?;
    let mut patch = root.patch();
    let selected = region.write(&mut patch)?;
    let result = selection.finish(&mut patch, selected);
    let patch = patch.finish(result)?;
    check_gain(root, &patch)?;
    Ok(patch)
}

fn check_gain(root: Node, patch: &Patch) -> Match<()> {
    let costs = |open| root.costs(patch, open).ok_or_else(|| decline!("the sizes before it are not known"));
    let ((before, after), (least_before, least_after)) = (costs(USUAL_OPEN_SIZE)?, costs(1)?);
    let saves_enough = after.work() <= MAX_SHARE * before.work() && after.time() < before.time();
    require!(saves_enough, "selecting earlier would save too little");
    require!(least_after.time() <= MAX_SHARE_AT_WORST * least_before.time(), "short inputs would take longer");
    Ok(())
}
