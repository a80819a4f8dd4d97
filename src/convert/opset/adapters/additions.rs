//! New attributes, operands and choices whose default keeps the old meaning. Going down needs that default.

use super::{Adapter, Draft, need};
use crate::dim::Dim;
use crate::error::Result;
use crate::ir::ValueId;
use crate::ops::{Content, Window};
use crate::tensor::{DType, Tensor};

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
    Adapter::new("attention-padding", &[("Attention", 24)]).up(broadcast_mask).down(pad_mask),
    Adapter::new("attention-heads", &[("Attention", 25)]).up(attention_heads).down(attention_window),
];

/// Operands of rank 4 show their heads, and from opset 25 the attributes may not repeat them.
fn attention_heads(d: &mut Draft) -> Result<()> {
    let has_counts = ["q_num_heads", "kv_num_heads"].iter().any(|name| d.call.attributes.get(name).is_some());
    if has_counts && d.rank()? == 4 {
        d.remove("q_num_heads");
        d.remove("kv_num_heads");
    }
    Ok(())
}

/// Opset 24 pads a short mask as opset 25 does, but ONNX Runtime's kernel for it does not.
fn attention_window(d: &mut Draft) -> Result<()> {
    d.remove_default("left_window_size", -1).and(d.remove_default("right_window_size", -1))?;
    let can_be_padded = d.dtype(MASK).is_ok_and(|dtype| dtype.is_float() || dtype == DType::Bool);
    if can_be_padded { pad_short_mask(d) } else { Ok(()) }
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

fn check_padding_is_not_negative(d: &Draft) -> Result<()> {
    let sizes = d.shape(0).ok().and_then(|shape| shape.get(2..));
    need!(
        !Window::of_pool(&d.call)?.may_pad_negatively(sizes),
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

const MASK: usize = 3;

/// Opset 23 repeats a mask of width 1 for all keys, where opset 24 would pad it.
fn broadcast_mask(d: &mut Draft) -> Result<()> {
    let is_wide = d.shape(MASK).is_ok_and(|shape| shape.last().is_some_and(|width| width.lower_bound() > Some(1)));
    if !is_wide && may_be_short(d) {
        let inputs = [d.input(MASK)?, key_count(d)?];
        d.inputs[MASK] = Some(d.node("Expand", inputs));
    }
    Ok(())
}

/// Opset 24 adds the counts of real keys, and hides the keys beyond the end of a short mask.
fn pad_mask(d: &mut Draft) -> Result<()> {
    need!(d.call.optional(6).is_none(), "`nonpad_kv_seqlen` is new in opset 24");
    pad_short_mask(d)
}

fn pad_short_mask(d: &mut Draft) -> Result<()> {
    if !may_be_short(d) {
        return Ok(());
    }
    let (mask, dtype) = (d.input(MASK)?, d.dtype(MASK)?);
    need!(dtype.is_float() || dtype == DType::Bool, "a mask of {dtype} cannot be padded with minus infinity");
    let hidden = Tensor::from_f64s(dtype, &[], &[if dtype == DType::Bool { 0.0 } else { f64::NEG_INFINITY }])?;
    let sizes = [key_count(d)?, size_from_end(d, mask, 1)];
    let amounts = [d.ints([0]), d.node("Sub", sizes)];
    let inputs = [mask, d.concat(amounts, 0), d.constant(hidden), d.ints([-1])];
    d.inputs[MASK] = Some(d.node("Pad", inputs));
    Ok(())
}

/// The new keys and the cached ones, whose tokens lie on the last axis but one.
fn key_slots(d: &Draft) -> impl Iterator<Item = usize> {
    [1, 4].into_iter().filter(|&slot| d.call.optional(slot).is_some())
}

fn may_be_short(d: &Draft) -> bool {
    let size = |slot, from_end| d.shape(slot).ok()?.iter().rev().nth(from_end).cloned();
    let keys = key_slots(d).try_fold(Dim::ZERO, |sum, slot| Some(sum + size(slot, 1)?));
    d.call.optional(MASK).is_some() && (keys.is_none() || keys != size(MASK, 0))
}

/// The number of keys, as a vector.
fn key_count(d: &mut Draft) -> Result<ValueId> {
    let new = size_from_end(d, d.input(1)?, 2);
    let Ok(past) = d.input(4) else { return Ok(new) };
    let cached = size_from_end(d, past, 2);
    Ok(d.node("Add", [cached, new]))
}

fn size_from_end(d: &mut Draft, x: ValueId, place: i64) -> ValueId {
    let inputs = [d.node("Shape", [x]), d.ints([-place])];
    d.node("Gather", inputs)
}
