//! Pools and Upsamples, for which the blocked domain has operators of its own.

use super::form::{Form, channels};
use crate::ir::Operator;
use crate::ops::nchwc::Upsample;
use crate::ops::{self};
use crate::rewrite::{Match, Node, decline, matching, require};

pub(super) fn pool<'a>(node: Node<'a>, name: &str) -> Match<Form<'a>> {
    let (x, call) = (node.input(0)?, node.call()?);
    channels(x)?;
    require!(node.output_at(1).is_none(), "the blocked MaxPool gives no indices");
    if name == "AveragePool" {
        let window = ops::Window::of_pool(&call)?;
        require!(window.dilations.iter().all(|&step| step == 1), "the blocked AveragePool is not used with dilations");
        let overhangs = window.ceil_mode && call.flag("count_include_pad")?;
        require!(!overhangs, "the blocked AveragePool would count what lies beyond the padding");
    }
    let mut op = Operator::new(&format!("{}.{name}", crate::ir::NCHWC));
    op.attributes = node.op().attributes.clone();
    Ok(Form::Spatial { x, op })
}

pub(super) fn global_pool<'a>(node: Node<'a>, name: &str) -> Match<Form<'a>> {
    let x = node.input(0)?;
    channels(x)?;
    let reduce = ops::Reduce::of(&node.call()?)?;
    matching!(reduce.axes == [2, 3] && reduce.keep_dims);
    Ok(Form::Spatial { x, op: Operator::new(name) })
}

pub(super) fn upsample(node: Node) -> Match<Form> {
    let (x, call) = (node.input(0)?, node.call()?);
    channels(x)?;
    let (from, to) = (x.shape()?, node.output()?.shape()?);
    let scale = |axis: usize| to.get(axis)?.exact_div(&from[axis])?.as_usize().filter(|&scale| scale > 0);
    let [Some(1), Some(1), Some(down), Some(across)] = [0, 1, 2, 3].map(scale) else {
        return Err(decline!("it does not scale just the height and the width by whole numbers"));
    };
    // A scale of 2.1 can double a small size, and still sample elsewhere than 2 does.
    let given = ops::Resize::scales(&call)?.ok_or_else(|| decline!("the scales are not constant"))?;
    require!(given.iter().all(|scale| scale.fract() == 0.0), "a scale is not a whole number");
    let resize = ops::Resize::of(&call)?;
    require!(resize.is_plain, "the blocked Upsample has no antialiasing, exclusion or policy for the aspect ratio");

    // PyTorch's variant differs only for a result of size 1, which whole scales give only where they are 1.
    let transformation = resize.transformation.trim_start_matches("pytorch_");
    let linear = match (resize.mode, transformation, resize.rounding) {
        ("nearest", "asymmetric", "floor") | ("nearest", "half_pixel", "round_prefer_floor" | "round_prefer_ceil") => {
            None
        }
        ("linear", ..) if Upsample::TRANSFORMATIONS.contains(&transformation) => Some(transformation),
        (mode, ..) => return Err(decline!("the blocked Upsample has no `{mode}` with `{transformation}`")),
    };
    Ok(Form::Spatial { x, op: Upsample { scales: [down, across], linear }.operator() })
}
