//! Changes to the operators that resize, sample or slide a window over an image.

use super::{Adapter, Draft, need};
use crate::error::{Result, invalid};
use crate::ops::Window;
use crate::tensor::Tensor;

pub(super) const ADAPTERS: &[Adapter] = &[
    Adapter::new("upsample-scales", &[("Upsample", 9)]).up(upsample_up).down(upsample_down),
    Adapter::new("upsample-resize", &[("Upsample", 10), ("Resize", 10)])
        .up(upsample_to_resize)
        .down(resize_to_upsample),
    Adapter::new("resize-coordinates", &[("Upsample", 11), ("Resize", 11)]).up(coordinates_up).down(coordinates_down),
    Adapter::new("resize-operands", &[("Resize", 13)]).up(omit_empty_operands).down(fill_omitted_operands),
    Adapter::new("resize-axes", &[("Resize", 18)]).down(resize_axes),
    Adapter::new("grid-sample-modes", &[("GridSample", 20)]).both(grid_sample),
    Adapter::new("roi-align-coordinates", &[("RoiAlign", 16)]).up(roi_align_up).down(roi_align_down),
    Adapter::new("pool-last-window", &[("AveragePool", 22), ("LpPool", 22), ("MaxPool", 22)]).both(last_window),
    Adapter::new("conv-transpose-padding", &[("ConvTranspose", 11)]).both(transposed_padding),
];

const COORDINATES: &str = "coordinate_transformation_mode";

fn upsample_up(d: &mut Draft) -> Result<()> {
    let scales = d.call.attributes.floats("scales")?.ok_or_else(|| invalid!("attribute `scales` is missing"))?;
    d.remove("scales");
    d.set_constant(1, Tensor::vector(scales));
    Ok(())
}

fn upsample_down(d: &mut Draft) -> Result<()> {
    if let Some(scales) = d.take_constant(1, "scales")? {
        d.set("scales", scales.values::<f32>()?.into_owned());
    }
    Ok(())
}

/// On the way to a later opset it stays for one more step, since an Upsample is known never to shrink.
fn upsample_to_resize(d: &mut Draft) -> Result<()> {
    if d.target == 10 {
        d.op.op_type = "Resize".into();
    }
    Ok(())
}

fn resize_to_upsample(d: &mut Draft) -> Result<()> {
    need!(only_enlarges(d, 1), "before opset 10 its scales must be known not to shrink");
    d.op.op_type = "Upsample".into();
    Ok(())
}

fn only_enlarges(d: &Draft, slot: usize) -> bool {
    let scales = d.call.tensor(slot).and_then(Tensor::to_f64s);
    scales.is_ok_and(|scales| scales.iter().all(|&scale| scale >= 1.0))
}

fn is_nearest(d: &Draft) -> Result<bool> {
    Ok(d.call.attributes.string("mode")?.is_none_or(|mode| mode == "nearest"))
}

/// Opset 10 does not say how to round to the nearest element, and runtimes agree only when they enlarge.
fn need_agreed_rounding(d: &Draft, scales: usize) -> Result<()> {
    let agree = !is_nearest(d)? || d.op.is("Upsample") || only_enlarges(d, scales);
    need!(agree, "opset 10 leaves open how `nearest` shrinks, and its scales are not known to enlarge");
    Ok(())
}

fn coordinates_up(d: &mut Draft) -> Result<()> {
    need_agreed_rounding(d, 1)?;
    let scales = d.input(1)?;
    d.op.op_type = "Resize".into();
    d.set(COORDINATES, "asymmetric");
    if is_nearest(d)? {
        d.set("nearest_mode", "floor");
    }
    d.set_constant(1, Tensor::vector([0f32; 0]));
    d.set_input(2, scales);
    Ok(())
}

fn coordinates_down(d: &mut Draft) -> Result<()> {
    need!(!d.op.is("Upsample"), "it is deprecated in opset 11");
    need!(d.call.optional(3).is_none() || d.is_empty(3), "`sizes` is new in opset 11");
    need!(d.call.string("mode")? != "cubic", "`cubic` is new in opset 11");
    need!(d.call.string(COORDINATES)? == "asymmetric", "before opset 11 coordinates are always `asymmetric`");
    need!(!is_nearest(d)? || d.call.string("nearest_mode")? == "floor", "before opset 11 `nearest` rounds down");
    need_agreed_rounding(d, 2)?;
    d.remove_default("exclude_outside", 0)?;
    for name in [COORDINATES, "nearest_mode", "cubic_coeff_a", "extrapolation_value"] {
        d.remove(name);
    }
    d.inputs = [Some(d.input(0)?), Some(d.input(2)?)].into_iter().collect();
    Ok(())
}

fn omit_empty_operands(d: &mut Draft) -> Result<()> {
    need!(d.call.string(COORDINATES)? != "tf_half_pixel_for_nn", "`tf_half_pixel_for_nn` is gone from opset 13");
    for slot in 1..=3 {
        if d.is_empty(slot) {
            d.set_input(slot, None);
        }
    }
    need!(d.input(2).is_err() || d.input(3).is_err(), "from opset 13 on it cannot have both `scales` and `sizes`");
    Ok(())
}

fn fill_omitted_operands(d: &mut Draft) -> Result<()> {
    for slot in [1, 2] {
        if d.call.optional(slot).is_none() {
            d.set_constant(slot, Tensor::vector([0f32; 0]));
        }
    }
    Ok(())
}

fn resize_axes(d: &mut Draft) -> Result<()> {
    let has_sizes = d.call.optional(3).is_some() && !d.is_empty(3);
    d.remove_default("antialias", 0)?;
    if has_sizes {
        d.remove_default("keep_aspect_ratio_policy", "stretch")?;
    }
    d.remove("keep_aspect_ratio_policy");
    let Some(axes) = d.call.attributes.ints("axes")? else { return Ok(()) };
    need!(d.call.string(COORDINATES)? != "tf_crop_and_resize", "a region for some `axes` is new in opset 18");
    d.remove("axes");
    d.set_input(1, None);

    // The full list reads the given numbers, or those behind them that leave an axis as it is.
    let (x, rank, slot) = (d.input(0)?, d.rank()?, if has_sizes { 3 } else { 2 });
    let mut places: Vec<i64> = (axes.len()..axes.len() + rank).map(|place| place as i64).collect();
    for (position, &axis) in (0..).zip(axes) {
        places[d.axis(axis)?] = position;
    }
    let neutral = if has_sizes { d.node("Shape", [x]) } else { d.constant(Tensor::vector(vec![1f32; rank])) };
    let given = d.input(slot)?;
    let inputs = [d.concat([given, neutral], 0), d.ints(places)];
    d.inputs[slot] = Some(d.node("Gather", inputs));
    Ok(())
}

fn grid_sample(d: &mut Draft) -> Result<()> {
    need!(d.opset() >= 20 || d.rank()? == 4, "before opset 20 it samples only images");
    let Some(mode) = d.call.attributes.string("mode")? else { return Ok(()) };
    let renamed = match mode {
        "nearest" => mode,
        "bilinear" => "linear",
        "bicubic" => "cubic",
        "linear" => "bilinear",
        "cubic" => "bicubic",
        _ => return Err(invalid!("`{mode}` is not a mode of interpolation")),
    };
    d.set("mode", renamed);
    Ok(())
}

fn roi_align_up(d: &mut Draft) -> Result<()> {
    d.set(COORDINATES, "output_half_pixel");
    Ok(())
}

fn roi_align_down(d: &mut Draft) -> Result<()> {
    need!(d.call.string(COORDINATES)? == "output_half_pixel", "`half_pixel` coordinates are new in opset 16");
    d.remove(COORDINATES);
    Ok(())
}

/// Opset 22 drops a last window that `ceil_mode` would start in the padding. Both agree if there is none.
fn last_window(d: &mut Draft) -> Result<()> {
    if d.call.attributes.int("ceil_mode")?.unwrap_or(0) == 0 {
        return Ok(());
    }
    let window = Window::of_pool(&d.call)?;
    need!(
        !window.may_drop_last(d.call.input(0)?),
        "its last window perhaps starts in the padding, which opset 22 drops"
    );
    Ok(())
}

/// Opset 11 moved the odd element of computed padding to the other side.
fn transposed_padding(d: &mut Draft) -> Result<()> {
    let is_same = d.call.attributes.string("auto_pad")?.is_some_and(|mode| mode.starts_with("SAME"));
    let is_computed = is_same || d.call.attributes.get("output_shape").is_some();
    need!(!is_computed, "opsets 10 and 11 differ on how `auto_pad` and `output_shape` pad");
    Ok(())
}
