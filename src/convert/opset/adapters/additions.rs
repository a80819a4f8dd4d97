//! New attributes, operands and choices whose default keeps the old meaning. Going down needs that default.

use super::{Adapter, Draft, need};
use crate::error::Result;
use crate::ops::{AutoPad, Content, Window};

pub(super) const ADAPTERS: &[Adapter] = &[
    Adapter::new(
        "new-attributes",
        &[
            ("ArgMax", 12),
            ("ArgMin", 12),
            ("CausalConvWithState", 29),
            ("DepthToSpace", 11),
            ("GRU", 14),
            ("GatherND", 12),
            ("LSTM", 14),
            ("LinearAttention", 29),
            ("MeanVarianceNormalization", 29),
            ("RNN", 14),
            ("Range", 27),
            ("SpaceToDepth", 28),
        ],
    )
    .down(new_attributes),
    Adapter::new("pool-options", &[("AveragePool", 10), ("AveragePool", 19), ("LpPool", 18), ("MaxPool", 10)])
        .down(pool_options),
    Adapter::new("max-pool-indices", &[("MaxPool", 8)]).down(max_pool_indices),
    Adapter::new(
        "new-choices",
        &[
            ("Pad", 19),
            ("Resize", 19),
            ("ScatterElements", 16),
            ("ScatterElements", 18),
            ("ScatterElements", 29),
            ("ScatterND", 16),
            ("ScatterND", 18),
            ("ScatterND", 29),
        ],
    )
    .down(new_choices),
    Adapter::new("optional-operand", &[("OptionalGetElement", 18), ("OptionalHasElement", 18)]).down(optional_operand),
    Adapter::new("attention-padding", &[("Attention", 24)]).both(attention_padding),
    Adapter::new("attention-heads", &[("Attention", 25)]).up(attention_heads).down(attention_window),
];

/// Operands of rank 4 show their heads, and from opset 25 the attributes may not repeat them.
fn attention_heads(d: &mut Draft) -> Result<()> {
    if d.shape(0).is_ok_and(|shape| shape.len() == 4) {
        d.remove("q_num_heads");
        d.remove("kv_num_heads");
    }
    Ok(())
}

fn attention_window(d: &mut Draft) -> Result<()> {
    d.remove_default("left_window_size", -1).and(d.remove_default("right_window_size", -1))
}

fn new_attributes(d: &mut Draft) -> Result<()> {
    match d.call.op.name {
        "ArgMax" | "ArgMin" => d.remove_default("select_last_index", 0),
        "CausalConvWithState" => d.remove_default("dilation", 1),
        "DepthToSpace" | "SpaceToDepth" => d.remove_default("mode", "DCR"),
        "GatherND" => d.remove_default("batch_dims", 0),
        "LinearAttention" => {
            d.keep_outputs(2);
            d.remove_default("v_num_heads", 0)
        }
        "MeanVarianceNormalization" => d.remove_default("epsilon", 1e-9),
        "Range" => {
            // It matters only for the 16-bit types that came with it.
            d.remove("stash_type");
            Ok(())
        }
        _ => d.remove_default("layout", 0),
    }
}

fn pool_options(d: &mut Draft) -> Result<()> {
    let axes = d.call.attributes.ints("dilations")?.map_or(0, <[i64]>::len);
    d.remove_default("dilations", vec![1; axes])?;
    // AveragePool got the one in opset 10, and the other in 19.
    if d.call.opset == 19 { check_padding_is_not_negative(d) } else { d.remove_default("ceil_mode", 0) }
}

/// A stride beyond the window can leave elements over, which `SAME_UPPER` and `SAME_LOWER` pad by less than nothing.
fn check_padding_is_not_negative(d: &Draft) -> Result<()> {
    let window = Window::of_pool(&d.call)?;
    let may_leave_some = |axis: usize| {
        let size = d.shape(0).ok().and_then(|shape| shape.get(2 + axis)?.as_usize());
        let stride = window.strides[axis];
        size.map_or(stride, |size| size.saturating_sub(1) % stride + 1) > window.extent(axis)
    };
    need!(
        !(matches!(window.auto_pad, AutoPad::SameUpper | AutoPad::SameLower) && (0..window.rank()).any(may_leave_some)),
        "its padding may be negative, which ONNX Runtime refuses before opset 19"
    );
    Ok(())
}

fn max_pool_indices(d: &mut Draft) -> Result<()> {
    d.keep_outputs(1);
    d.remove("storage_order");
    Ok(())
}

fn new_choices(d: &mut Draft) -> Result<()> {
    let (name, added): (_, &[_]) = match (d.call.op.name, d.call.opset) {
        ("Pad", _) => ("mode", &["wrap"]),
        ("Resize", _) => ("coordinate_transformation_mode", &["half_pixel_symmetric"]),
        (_, 16) => return d.remove_default("reduction", "none"),
        (_, 18) => ("reduction", &["max", "min"]),
        _ => ("reduction", &["mean"]),
    };
    let choice = d.call.attributes.string(name)?.unwrap_or_default();
    need!(!added.contains(&choice), "`{choice}` is new in opset {}", d.call.opset);
    Ok(())
}

fn optional_operand(d: &mut Draft) -> Result<()> {
    let is_optional = d.call.optional(0).is_some_and(|fact| matches!(fact.content, Content::Optional(_)));
    need!(is_optional, "before opset 18 its input must be an optional");
    Ok(())
}

/// Opset 24 adds the counts of real keys, and pads a short mask that opset 23 would broadcast.
fn attention_padding(d: &mut Draft) -> Result<()> {
    need!(d.call.optional(6).is_none(), "`nonpad_kv_seqlen` is new in opset 24");
    if d.call.optional(3).is_none() {
        return Ok(());
    }
    let length = |slot| d.shape(slot).map(|shape| shape.iter().rev().nth(1).cloned().unwrap_or(0.into()));
    let keys = if d.call.optional(4).is_some() { length(1)? + length(4)? } else { length(1)? };
    let width = d.shape(3)?.last().cloned().unwrap_or(1.into());
    if width != keys {
        let may_fit = width != 1 && width.known_eq(&keys).is_none();
        need!(may_fit, "a mask that is shorter than the keys means different things in opsets 23 and 24");
        d.assumption = Some("the mask is taken to be as long as the keys");
    }
    Ok(())
}
