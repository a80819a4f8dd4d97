//! ```text
//! y = Conv<pads = p>(Pad(x, q), w)   =>   y = Conv<pads = p + q>(x, w)
//! y = AveragePool(Pad(x, q))         =>   y = AveragePool<pads = q, count_include_pad = 1>(x)
//! ```
//!
//! Both operators pad with zeros themselves, without making a padded copy.
//!
//! The Pad must add zeros, crop nothing, and leave batch and channels alone. `auto_pad` of the `SAME` kinds
//! depends on the padded size. An average must count all its padding or have none of its own, and refuses an
//! empty image. A MaxPool never qualifies: a zero can win a window, which the pool's own padding cannot.

use crate::ops::{AutoPad, Conv, Pad, Window};
use crate::passes::guards::check_never_empty;
use crate::rewrite::{Answer, Match, Node, Pass, Rule, decline, require};

pub const PASS: Pass = Pass::rounding(
    "fold-pad",
    "Moves zero padding into the Conv or AveragePool after it",
    &[Rule::on(&["Conv", "AveragePool", "MaxPool"], fold)],
);

fn fold(node: Node) -> Answer {
    let pad = node.input(0)?.made_by("Pad")?;
    require!(!node.is("MaxPool"), "a zero can win a window, which the pool's own padding never does");
    let call = node.call()?;
    let window = if node.is("Conv") { Conv::of(&call)?.window } else { Window::of_pool(&call)? };
    require!(matches!(window.auto_pad, AutoPad::NotSet | AutoPad::Valid), "its `auto_pad` depends on the padded size");
    let added = spatial_zeros(pad)?;
    require!(added.len() == window.pads.len(), "{pad} does not have the rank of the window");
    let pads: Vec<usize> = window.pads.iter().zip(added).map(|(own, added)| own + added).collect();

    let mut op = node.op().clone().with("pads", &pads[..]);
    op.attributes.remove("auto_pad");
    if node.is("AveragePool") {
        let counts_all = call.flag("count_include_pad")? || window.pads.iter().all(|&amount| amount == 0);
        require!(counts_all, "it leaves its own padding out of the average, but counts that of {pad}");
        require!(!window.ceil_mode, "with `ceil_mode`, it drops a window that starts in its own padding");
        let is_narrow = pads.iter().zip(window.kernel.iter().cycle()).all(|(amount, taps)| amount < taps);
        require!(is_narrow, "runtimes refuse a pool whose padding is as wide as its window");
        check_never_empty(node, pad.input(0)?.shape()?.iter().skip(2))?;
        op.attributes.set("count_include_pad", true);
    }
    let mut inputs = node.input_slots().to_vec();
    inputs[0] = Some(pad.input(0)?.id);
    let mut patch = node.patch();
    let result = patch.node(op, inputs);
    patch.finish(result)
}

/// The zeros that a Pad adds before each spatial axis, and then after each.
fn spatial_zeros(pad: Node) -> Match<Vec<usize>> {
    let view = Pad::of(&pad.call()?)?;
    require!(view.fills_with_zero(), "{pad} does not fill with zeros");
    let amounts = view.constant_amounts().ok_or_else(|| decline!("the amounts of {pad} are not constant"))?;
    let (leading, spatial) = amounts.split_at(amounts.len().min(2));
    require!(leading.iter().all(|&amount| amount == (0, 0)), "{pad} pads the batch or the channels");
    let listed = spatial.iter().map(|&(before, _)| before).chain(spatial.iter().map(|&(_, after)| after));
    listed
        .map(|amount| u16::try_from(amount).map(usize::from).map_err(|_| decline!("{pad} crops, or is huge")))
        .collect()
}
