//! Typed views of the blocked operators, and their plain counterparts.

use super::Block;
use crate::dim::Dim;
use crate::error::{Result, ensure, invalid, unsupported};
use crate::ir::{AttrValue, Operator};
use crate::ops::compute::support::positive_attribute;
use crate::ops::{AutoPad, Call, FusedConv, Window};
use crate::tensor::Tensor;

/// The block size that a call records, or else this CPU's.
pub(crate) fn block_of(call: &Call) -> Result<Block> {
    let block = Block::recorded(call.attributes)?.or(Block::of_host());
    block.ok_or_else(|| unsupported!("it records no block size, and this CPU has none; give one with --block-size"))
}

/// `ReorderInput` and `ReorderOutput`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Reorder {
    /// Whether the plain side is `[N, H, W, C]`.
    pub channels_last: bool,
}

impl Reorder {
    pub fn of(call: &Call) -> Result<Reorder> {
        Ok(Reorder { channels_last: call.flag("channels_last")? })
    }

    /// The channels that a `ReorderOutput` keeps; the others are padding.
    pub fn channels(call: &Call) -> Result<usize> {
        positive_attribute(call, "channels")
    }
}

/// How a blocked Conv connects its channels. ONNX Runtime tells this from the shape of the weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ConvKind {
    /// One group, which reads whole blocks.
    Dense,
    /// One group, which reads less than a block of channels from an input that is not blocked.
    PlainInput,
    /// A group for each channel.
    Depthwise,
    /// Several groups, each of which reads and writes whole blocks.
    Grouped,
}

impl ConvKind {
    /// The kind for weights of `[outputs, inputs, height, width]`, before any padding. `None` if the groups do not
    /// read and write whole blocks.
    pub fn of(outputs: usize, inputs: usize, group: usize, block: Block) -> Option<ConvKind> {
        match group {
            1 if inputs < block.size() => Some(ConvKind::PlainInput),
            1 => Some(ConvKind::Dense),
            _ if inputs == 1 && outputs == group => Some(ConvKind::Depthwise),
            _ => {
                let is_whole = block.divides(inputs) && outputs.is_multiple_of(group) && block.divides(outputs / group);
                is_whole.then_some(ConvKind::Grouped)
            }
        }
    }
}

/// The blocked `Conv`: a `FusedConv` whose weights, residual and result are blocked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BlockedConv {
    pub kind: ConvKind,
}

impl BlockedConv {
    pub fn of(call: &Call) -> Result<BlockedConv> {
        BlockedConv::with_block(call, block_of(call)?)
    }

    /// Fails if the weights' shape is not possible with this block.
    pub fn with_block(call: &Call, block: Block) -> Result<BlockedConv> {
        let group = FusedConv::of(call)?.conv.group;
        let shape = call.input(1)?.shape.as_ref().filter(|shape| shape.len() == 4);
        let sizes = shape.and_then(|shape| Dim::as_usize(&shape[0]).zip(shape[1].as_usize()));
        let (outputs, inputs) = sizes.ok_or_else(|| unsupported!("the weights have no fixed shape of 4 axes"))?;
        block.count(outputs)?;
        let kind = ConvKind::of(outputs, inputs, group, block);
        let kind = kind.ok_or_else(|| invalid!("its {group} groups do not fill blocks of {}", block.size()))?;
        if kind == ConvKind::Dense {
            block.count(inputs)?;
        }
        Ok(BlockedConv { kind })
    }

    /// The `FusedConv` that does the same on plain data.
    pub fn plain(call: &Call) -> Operator {
        let mut op = Operator::new("com.microsoft.FusedConv");
        op.attributes = call.attributes.clone();
        op.attributes.remove(Block::ATTRIBUTE);
        op
    }
}

/// The named standard pool, with the call's window. A domain in front of the name is ignored.
pub(crate) fn plain_pool(call: &Call, name: &str, opset: i64) -> Result<Operator> {
    let name = name.rsplit('.').next().unwrap_or_default();
    let mut op = Operator::new(name);
    for (attribute, content) in call.attributes.iter() {
        // A dump spells out the defaults, also of attributes that the model's opset does not have yet.
        let (since, is_default) = match (attribute, &content.value) {
            (Block::ATTRIBUTE | "storage_order" | "channels_last", _) => continue,
            ("ceil_mode", value) => (10, *value == AttrValue::Int(0)),
            ("count_include_pad", value) => (7, *value == AttrValue::Int(0)),
            ("dilations", AttrValue::Ints(steps)) => {
                (if name == "MaxPool" { 10 } else { 19 }, steps.iter().all(|&step| step == 1))
            }
            _ => (1, false),
        };
        if !is_default {
            ensure!(opset >= since, "{name} has no `{attribute}` before opset {since}");
            op.attributes.insert(attribute.to_owned(), content.clone());
        }
    }
    if name.starts_with("Global") {
        return Ok(op);
    }
    let is_channels_last = call.op.name.contains("Nhwc") || call.attributes.int("channels_last")? == Some(1);
    let sizes = call.input(0)?.shape.as_ref().and_then(|shape| shape.get(if is_channels_last { 1 } else { 2 }..));
    let window = Window::of_pool(call)?;
    if opset < 19 && window.may_pad_negatively(sizes) {
        return Err(unsupported!("its padding may be negative, which ONNX Runtime refuses in {name}"));
    }
    if window.ceil_mode && call.attributes.int("count_include_pad")?.is_some_and(|counts| counts != 0) {
        pad_overhang(&mut op, &window, sizes)?;
    }
    Ok(op)
}

/// Where `ceil_mode` lets the last window reach past the padding, ONNX Runtime's own pools count that part too, and
/// AveragePool does not. So it becomes padding.
fn pad_overhang(op: &mut Operator, window: &Window, sizes: Option<&[Dim]>) -> Result<()> {
    if matches!(window.auto_pad, AutoPad::SameUpper | AutoPad::SameLower) {
        return Ok(());
    }
    let mut pads = window.pads.clone();
    for axis in (0..window.rank()).filter(|&axis| window.strides[axis] > 1) {
        let overhang = || {
            let size = sizes?.get(axis)?;
            let last = window.output_size(axis, size)?.as_usize()?.checked_sub(1)? * window.strides[axis];
            let padded = size.as_usize()? + pads[axis] + pads[window.rank() + axis];
            Some((last + window.extent(axis)).saturating_sub(padded))
        };
        let overhang = overhang().filter(|&overhang| overhang == 0 || window.dilations[axis] == 1);
        pads[window.rank() + axis] +=
            overhang.ok_or_else(|| unsupported!("the divisor of its last window is unknown"))?;
    }
    op.attributes.remove("ceil_mode");
    op.attributes.remove("auto_pad");
    op.attributes.set("pads", &pads[..]);
    Ok(())
}

/// The blocked `Upsample`, which scales height and width by whole numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Upsample<'a> {
    /// For the height and the width.
    pub scales: [usize; 2],
    /// The coordinate transformation of linear interpolation; `None` repeats each element.
    pub linear: Option<&'a str>,
}

impl<'a> Upsample<'a> {
    /// The coordinate transformations that there is a kernel for.
    pub const TRANSFORMATIONS: [&'static str; 3] = ["asymmetric", "align_corners", "half_pixel"];

    pub fn of(call: &Call<'a>) -> Result<Upsample<'a>> {
        let Some(&[1, 1, down @ 1..=0xff_ffff, across @ 1..=0xff_ffff]) = call.attributes.ints("scales")? else {
            return Err(invalid!("attribute `scales` must be 1, 1 and two positive numbers"));
        };
        let linear = match (call.string("mode")?, call.string("coordinate_transformation_mode")?) {
            ("nearest", "asymmetric") => None,
            ("linear", transformation) if Upsample::TRANSFORMATIONS.contains(&transformation) => Some(transformation),
            (mode, transformation) => return Err(invalid!("there is no mode `{mode}` with `{transformation}`")),
        };
        Ok(Upsample { scales: [down as usize, across as usize], linear })
    }

    /// The blocked operator, without its block size.
    pub fn operator(self) -> Operator {
        let op = Operator::new(super::UPSAMPLE).with("scales", &[1, 1, self.scales[0], self.scales[1]][..]);
        match self.linear {
            Some(transformation) => op.with("mode", "linear").with("coordinate_transformation_mode", transformation),
            None => op,
        }
    }

    /// The standard operator that does the same on plain data, and its inputs after the first.
    pub fn plain(self, opset: i64) -> Result<(Operator, Vec<Option<Tensor>>)> {
        let scales = vec![1.0, 1.0, self.scales[0] as f32, self.scales[1] as f32];
        let transformation = self.linear.unwrap_or("asymmetric");
        ensure!(opset >= 11 || transformation == "asymmetric", "Resize has no `{transformation}` before opset 11");
        let op = Operator::new(if opset < 10 { "Upsample" } else { "Resize" })
            .with("mode", if self.linear.is_some() { "linear" } else { "nearest" });
        Ok(match opset {
            ..9 => (op.with("scales", scales), Vec::new()),
            9 | 10 => (op, vec![Some(Tensor::vector(scales))]),
            _ => {
                let op = op.with("coordinate_transformation_mode", transformation).with("nearest_mode", "floor");
                let region = (opset < 13).then(|| Tensor::vector([0f32; 0]));
                (op, vec![region, Some(Tensor::vector(scales))])
            }
        })
    }
}
