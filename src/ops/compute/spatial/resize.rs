//! Resize and Upsample: where each output element lies in the input, and how its neighbours are weighed.

use crate::ops::Fallback::{Float, Int, String as Text};
use crate::ops::Role;
use crate::ops::Trait::{BearsFloat16, Resamples};
use crate::ops::compute::support::*;

const UPSAMPLE: Op = Op::new("Upsample", 7)
    .traits(&[Resamples])
    .roles(&[Role::Data, Role::Scales])
    .defaults(&[("mode", Text("nearest"))])
    .infer(infer)
    .evaluate(resize);
const RESIZE: Op = Op { name: "Resize", ..UPSAMPLE }
    .traits(&[BearsFloat16])
    .roles(&[Role::Data, Role::Scales, Role::Scales, Role::Size])
    .defaults(&[
        ("antialias", Int(0)),
        ("coordinate_transformation_mode", Text("half_pixel")),
        ("cubic_coeff_a", Float(-0.75)),
        ("exclude_outside", Int(0)),
        ("extrapolation_value", Float(0.0)),
        ("keep_aspect_ratio_policy", Text("stretch")),
        ("mode", Text("nearest")),
        ("nearest_mode", Text("round_prefer_floor")),
    ]);

pub(in crate::ops) const OPS: &[Op] = &[
    Op::new("Upsample", 1).traits(&[Resamples]),
    UPSAMPLE,
    UPSAMPLE.since(9).inputs(2, 2),
    Op { name: "Resize", ..UPSAMPLE }.traits(&[BearsFloat16]).since(10).inputs(2, 2),
    // Opset 11 wants empty tensors in the unused slots, but exporters also leave them out.
    RESIZE.since(11).inputs(1, 4),
];

/// How a `Resize` or `Upsample` samples its input.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Resize<'a> {
    /// The kind of interpolation.
    pub mode: &'a str,
    /// Where an output position lies in the input.
    pub transformation: &'a str,
    /// How `nearest` rounds when it enlarges.
    pub rounding: &'a str,
    /// Whether it asks for no antialiasing, no exclusion and no policy for the aspect ratio.
    pub is_plain: bool,
}

impl<'a> Resize<'a> {
    /// Reads either operator, in any opset.
    pub fn of(call: &Call<'a>) -> Result<Resize<'a>> {
        let (mode, transformation) = (call.string("mode")?, transformation(call)?);
        if is_legacy(call) {
            return Ok(Resize { mode, transformation, rounding: "floor", is_plain: true });
        }
        let stretches = call.string("keep_aspect_ratio_policy")? == "stretch";
        let is_plain = stretches && !call.flag("antialias")? && !call.flag("exclude_outside")?;
        Ok(Resize { mode, transformation, rounding: call.string("nearest_mode")?, is_plain })
    }

    /// The scales of the listed axes, of which there are none if the call gives sizes. `None` if only a run can tell.
    pub fn scales(call: &Call) -> Result<Option<Vec<f32>>> {
        match call.optional(if is_legacy(call) { 1 } else { 2 }) {
            Some(scales) => scales.constant().map(|scales| Ok(scales.values::<f32>()?.into_owned())).transpose(),
            None => Ok(Some(call.attributes.floats("scales")?.unwrap_or_default().to_vec())),
        }
    }

    /// For each axis that changes, its place and the taps of each output position. The sizes must be fixed.
    pub fn taps(call: &Call, input: &[usize], output: &[usize]) -> Result<Vec<(usize, Vec<Taps>)>> {
        let of_axis = |(place, axis): (usize, Axis)| {
            let mut taps: Vec<Taps> = room_for(&[axis.to])?;
            (0..axis.to).try_for_each(|position| axis.taps(call, position).map(|found| taps.push(found)))?;
            Ok((place, taps))
        };
        changing_axes(call, input, output)?.into_iter().map(of_axis).collect()
    }

    /// Whether a fixed size times its scale is another number in `f64`, as ONNX's inference computes it, than in `f32`.
    pub fn depends_on_precision(call: &Call) -> bool {
        let (Some(shape), Ok(Some(scales))) = (call.optional(0).and_then(|x| x.shape.as_ref()), Resize::scales(call))
        else {
            return false;
        };
        let differs = |(axis, scale): (usize, f32)| {
            shape[axis]
                .as_int()
                .is_some_and(|size| (size as f32 * scale) as i64 != (size as f64 * f64::from(scale)) as i64)
        };
        listed_axes(call, shape.len()).is_ok_and(|axes| axes.into_iter().zip(scales).any(differs))
    }
}

/// Whether the call is an Upsample, or the Resize of opset 10 that has the same inputs.
fn is_legacy(call: &Call) -> bool {
    call.op.since < 11
}

/// The axes that the scales, the sizes and the region speak of.
fn listed_axes(call: &Call, rank: usize) -> Result<Vec<usize>> {
    match call.attributes.ints("axes")? {
        None | Some([]) => Ok((0..rank).collect()),
        Some(axes) => axes.iter().map(|&axis| normalize_axis(axis, rank)).collect(),
    }
}

/// An input that is present and not known to be empty.
fn given<'a>(call: &Call<'a>, slot: usize) -> Option<&'a Fact> {
    call.optional(slot).filter(|fact| fact.element_count() != Some(Dim::ZERO))
}

/// The new size of one listed axis, and its scale if that is known. Both follow ONNX Runtime's `f32` arithmetic.
type Target = (Dim, Option<f32>);

/// `None` if only a run can tell.
fn targets(call: &Call, input: &[Dim]) -> Result<Option<Vec<Target>>> {
    if given(call, 3).is_some() {
        let Some(sizes) = sizes_in(call, 3)? else { return Ok(None) };
        ensure!(sizes.len() == input.len(), "it has {} sizes for {} axes", sizes.len(), input.len());
        return targets_from_sizes(call, input, sizes);
    }
    let Some(scales) = Resize::scales(call)? else { return Ok(None) };
    ensure!(scales.len() == input.len(), "it has {} scales for {} axes", scales.len(), input.len());
    ensure!(scales.iter().all(|&scale| scale > 0.0 && scale.is_finite()), "scales {scales:?} must be positive");
    let target = |(size, scale)| (scaled(size, scale).unwrap_or_else(|| call.fresh()), Some(scale));
    Ok(Some(input.iter().zip(scales).map(target).collect()))
}

/// A product in `f32` is exact up to 2^24 only, so an open size keeps a formula only if it is known to be short.
fn scaled(size: &Dim, scale: f32) -> Option<Dim> {
    const GRAIN: f32 = 64.0;
    let (steps, longest) = ((scale * GRAIN) as i64, size.upper_bound());
    let is_exact = (scale * GRAIN).fract() == 0.0 && longest.is_some_and(|size| size.saturating_mul(steps) <= 1 << 24);
    match size.as_int() {
        _ if scale == 1.0 => Some(size.clone()),
        Some(size) => Some(((size as f32 * scale) as i64).into()),
        None => is_exact.then(|| (size * steps).floor_div(&(GRAIN as i64).into())),
    }
}

fn targets_from_sizes(call: &Call, input: &[Dim], sizes: Dims) -> Result<Option<Vec<Target>>> {
    let ratios = input.iter().zip(&sizes).map(|(from, to)| Some(to.as_int()? as f32 / from.as_int()? as f32));
    let choose = match call.string("keep_aspect_ratio_policy")? {
        "stretch" => return Ok(Some(sizes.iter().cloned().zip(ratios).collect())),
        "not_larger" => f32::min,
        "not_smaller" => f32::max,
        other => return Err(invalid!("`{other}` is not a policy for the aspect ratio")),
    };
    let scale = ratios.reduce(|a, b| Some(choose(a?, b?))).flatten();
    Ok(input.iter().map(|size| Some((((size.as_int()? as f32 * scale?).round() as i64).into(), scale))).collect())
}

fn infer(call: &Call) -> Result<Vec<Fact>> {
    let x = call.input(0)?;
    let Some(mut shape) = x.shape.clone() else {
        let all_listed = given(call, 3).is_some() && call.attributes.get("axes").is_none();
        let exact = all_listed && call.string("keep_aspect_ratio_policy")? == "stretch";
        return Ok(vec![Fact::new(x.dtype, if exact { sizes_in(call, 3)? } else { None })]);
    };
    let axes = listed_axes(call, shape.len())?;
    let targets = targets(call, &axes.iter().map(|&axis| shape[axis].clone()).collect::<Dims>())?;
    for (index, &axis) in axes.iter().enumerate() {
        shape[axis] = targets.as_ref().map_or_else(|| call.fresh(), |targets| targets[index].0.clone());
    }
    Ok(vec![Fact::new(x.dtype, Some(shape))])
}

/// One axis of a resize whose sizes are known.
struct Axis {
    from: usize,
    to: usize,
    scale: f32,
    /// The part of the input that `tf_crop_and_resize` keeps, from 0 to 1.
    region: [f32; 2],
}

/// Input positions and their weights. There are none where the result is extrapolated.
pub(crate) type Taps = Vec<(usize, f64)>;

impl Axis {
    /// The input coordinate of an output position.
    fn source(&self, transformation: &str, position: usize) -> Result<f32> {
        let (x, from, to, [start, end]) = (position as f32, self.from as f32, self.to as f32, self.region);
        Ok(match transformation {
            "asymmetric" => x / self.scale,
            "pytorch_half_pixel" | "align_corners" if self.to == 1 => 0.0,
            "half_pixel" | "pytorch_half_pixel" => (x + 0.5) / self.scale - 0.5,
            "half_pixel_symmetric" => from / 2.0 * (1.0 - to / (self.scale * from)) + (x + 0.5) / self.scale - 0.5,
            "tf_half_pixel_for_nn" => (x + 0.5) / self.scale,
            "align_corners" => x * (from - 1.0) / (to - 1.0),
            "tf_crop_and_resize" if self.to == 1 => 0.5 * (start + end) * (from - 1.0),
            "tf_crop_and_resize" => start * (from - 1.0) + x * (end - start) * (from - 1.0) / (to - 1.0),
            other => return Err(invalid!("`{other}` is not a coordinate transformation")),
        })
    }

    fn taps(&self, call: &Call, position: usize) -> Result<Taps> {
        let transformation = transformation(call)?;
        let source = self.source(transformation, position)?;
        ensure!(source.abs() < 1e18, "position {position} comes from {source}, which is no coordinate");
        if transformation == "tf_crop_and_resize" && !(0.0..=(self.from - 1) as f32).contains(&source) {
            return Ok(Taps::new());
        }
        match call.string("mode")? {
            "nearest" => Ok(vec![((self.nearest(call, source)? as usize).min(self.from - 1), 1.0)]),
            "linear" | "bilinear" => self.filtered(call, source.into(), 1.0, &|distance| 1.0 - distance),
            "cubic" => {
                let a = f64::from(call.float("cubic_coeff_a")?);
                self.filtered(call, source.into(), 2.0, &|distance| cubic_weight(distance, a))
            }
            other => Err(invalid!("`{other}` is not a mode of interpolation")),
        }
    }

    fn nearest(&self, call: &Call, source: f32) -> Result<f32> {
        if is_legacy(call) {
            return Ok(if self.scale < 1.0 { source.ceil() } else { source.floor() });
        }
        match call.string("nearest_mode")? {
            "round_prefer_floor" if source.fract() == 0.5 => Ok(source.floor()),
            "round_prefer_floor" | "round_prefer_ceil" => Ok(source.round()),
            "floor" => Ok(source.floor()),
            "ceil" => Ok(source.ceil()),
            other => Err(invalid!("`{other}` is not a way of rounding")),
        }
    }

    /// Weighs the neighbours within `radius`. Antialiasing stretches the filter when the axis shrinks.
    fn filtered(&self, call: &Call, source: f64, radius: f64, weight: &dyn Fn(f64) -> f64) -> Result<Taps> {
        let flag = |name| if is_legacy(call) { Ok(false) } else { call.flag(name) };
        let squeeze = if flag("antialias")? { f64::from(self.scale).min(1.0) } else { 1.0 };
        let (reach, last, exclude_outside) = (radius / squeeze, self.from as i64 - 1, flag("exclude_outside")?);
        ensure!(reach < 1e9, "a scale of {} is too small for antialiasing", self.scale);
        spend(&[2 * reach as usize, size_of::<(usize, f64)>()])?;
        let mut taps: Taps = ((source - reach).floor() as i64 + 1..(source + reach).ceil() as i64)
            .filter(|at| !exclude_outside || (0..=last).contains(at))
            .map(|at| (at.clamp(0, last) as usize, weight((at as f64 - source).abs() * squeeze)))
            .collect();
        let total: f64 = taps.iter().map(|tap| tap.1).sum();
        taps.iter_mut().for_each(|tap| tap.1 /= total);
        Ok(taps)
    }
}

/// Keys' cubic convolution kernel, for a distance below 2.
pub(super) fn cubic_weight(distance: f64, a: f64) -> f64 {
    if distance <= 1.0 {
        ((a + 2.0) * distance - (a + 3.0)) * distance * distance + 1.0
    } else {
        (((distance - 5.0) * distance + 8.0) * distance - 4.0) * a
    }
}

fn transformation<'a>(call: &Call<'a>) -> Result<&'a str> {
    if is_legacy(call) { Ok("asymmetric") } else { call.string("coordinate_transformation_mode") }
}

/// The axes that change, with their places in the shape.
fn changing_axes(call: &Call, input: &[usize], output: &[usize]) -> Result<Vec<(usize, Axis)>> {
    let listed = listed_axes(call, input.len())?;
    let targets = targets(call, &listed.iter().map(|&axis| input[axis].into()).collect::<Dims>())?.unwrap_or_default();
    let region = match transformation(call)? {
        "tf_crop_and_resize" => f64::load(call.tensor(1)?)?.iter().map(|&edge| edge as f32).collect(),
        _ => [vec![0.0; listed.len()], vec![1.0; listed.len()]].concat(),
    };
    ensure!(region.len() == 2 * listed.len(), "the region needs a start and an end for each axis");
    let mut axes: Vec<(usize, Axis)> = Vec::new();
    for (index, (&place, (_, scale))) in listed.iter().zip(targets).enumerate() {
        ensure!(!listed[..index].contains(&place), "axis {place} is listed twice");
        let region = [region[index], region[index + listed.len()]];
        let axis = Axis { from: input[place], to: output[place], scale: scale.unwrap_or(1.0), region };
        // ONNX Runtime leaves an axis of scale 1 alone, and a tensor that keeps its shape.
        if (axis.scale == 1.0 && region != [0.0, 1.0]) || (axis.scale != 1.0 && input == output) {
            return Err(unsupported!("runtimes differ on resampling that keeps the size"));
        }
        axes.extend((axis.scale != 1.0).then_some((place, axis)));
    }
    Ok(axes)
}

/// Resamples one axis at a time.
fn resize(call: &Call) -> Result<Vec<Tensor>> {
    let (x, (dtype, shape)) = (call.tensor(0)?, call.output_layout(0)?);
    if room_for::<f64>(&shape)?.capacity() == 0 {
        return Ok(vec![from_floats(dtype, &shape, Vec::new())?]);
    }
    ensure!(!x.is_empty(), "an empty tensor cannot be resized to {shape:?}");
    if !dtype.is_float() && call.string("mode")? != "nearest" {
        return Err(unsupported!("runtimes round interpolated integers differently"));
    }
    let (mut values, mut current) = (floats(x)?, Shape::from(x.shape()));
    let mut extrapolated = Vec::new();
    for (place, taps) in Resize::taps(call, x.shape(), &shape)? {
        let (from, to) = (x.shape()[place], shape[place]);
        spend(&[values.len() / from, taps.iter().map(Vec::len).sum()])?;
        let inner: usize = current[place + 1..].iter().product();
        current[place] = to;
        let mut next = room_for(&current)?;
        for block in values.chunks(from * inner) {
            for taps in &taps {
                next.extend(
                    (0..inner).map(|i| taps.iter().map(|(at, weight)| block[at * inner + i] * weight).sum::<f64>()),
                );
            }
        }
        values = next;
        extrapolated.extend((0..to).filter(|&position| taps[position].is_empty()).map(|position| (place, position)));
    }
    for (place, position) in extrapolated {
        let (inner, value) = (shape[place + 1..].iter().product(), call.float("extrapolation_value")?.into());
        values.chunks_mut(inner).skip(position).step_by(shape[place]).for_each(|line| line.fill(value));
    }
    Ok(vec![from_floats(dtype, &shape, values)?])
}
