//! ```text
//! Concat<axis = 1>(x[:, :, 0::2, 0::2], x[:, :, 0::2, 1::2], x[:, :, 1::2, 0::2], x[:, :, 1::2, 1::2])
//!   =>   SpaceToDepth<blocksize = 2>(x)
//! ```
//!
//! This is the "focus" stem of detection networks. If the phases come in another order, a Gather over the
//! channels restores it, which needs their number to be known.
//!
//! Every phase must be there once, and run to the end of both axes. A height or width that the block does not
//! divide fails before and after alike: the phases would differ in size.

use crate::dim::Dim;
use crate::ir::Operator;
use crate::ops;
use crate::rewrite::{Answer, Match, Node, OrMiss, Pass, Rule, Value, decline, matching, require};
use crate::tensor::DType;

pub const PASS: Pass = Pass::exact(
    "space-to-depth",
    "Turns strided Slices joined along the channels into SpaceToDepth",
    &[Rule::on(&["Concat"], fuse)],
);

fn fuse(concat: Node) -> Answer {
    let block = concat.input_slots().len().isqrt();
    matching!(block > 1 && block * block == concat.input_slots().len());
    let phases: Vec<(Value, usize)> = concat.inputs().map(|input| phase(input, block)).collect::<Match<_>>()?;
    let image = phases[0].0;
    matching!(ops::Concat::of(&concat.call()?)?.axis == 1 && phases.iter().all(|&(source, _)| source == image));
    let is_present = |wanted| phases.iter().any(|&(_, phase)| phase == wanted);
    require!((0..phases.len()).all(is_present), "the Slices do not take each of the {} phases once", phases.len());
    let dtype = image.dtype()?;
    require!(matches!(dtype, DType::F32 | DType::F64), "runtimes have no SpaceToDepth kernel for {dtype}");

    let mut patch = concat.patch();
    let mut result = patch.node(Operator::new("SpaceToDepth").with("blocksize", block as i64), [image]);
    if !phases.is_sorted_by_key(|&(_, phase)| phase) {
        let channels = image.shape()?[1].as_usize().filter(|&channels| channels <= 1 << 16);
        let channels = channels.ok_or_else(|| decline!("the number of channels of {image} is unknown"))?;
        let order = phases.iter().flat_map(|&(_, phase)| phase * channels..(phase + 1) * channels);
        let order = patch.ints(order.map(|channel| channel as i64).collect::<Vec<_>>());
        result = patch.node(Operator::new("Gather").with("axis", 1), [result, order]);
    }
    patch.absorb(concat.inputs().filter_map(Value::producer));
    patch.finish(result)
}

/// The image that Slices take every `block`-th pixel from, and the position of that pixel in its block.
fn phase(mut value: Value, block: usize) -> Match<(Value, usize)> {
    let mut offsets = [None, None];
    while offsets.contains(&None) {
        let slice = value.made_by("Slice")?;
        value = slice.input(0)?;
        let sizes = value.fact().shape.as_ref().filter(|sizes| sizes.len() == 4).or_miss()?;
        for range in ops::Slice::of(&slice.call()?)?.ranges {
            let start = range.start.as_ref().and_then(Dim::as_usize).filter(|&start| start < block).or_miss()?;
            let runs_to_end = range.end.is_some_and(|end| end.known_ge(&sizes[range.axis]) == Some(true));
            matching!(range.axis >= 2 && range.step == Some(block as i64) && runs_to_end);
            matching!(offsets[range.axis - 2].replace(start).is_none());
        }
    }
    Ok((value, offsets.iter().flatten().fold(0, |position, offset| position * block + offset)))
}
