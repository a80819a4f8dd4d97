//! Reading an image between its pixels: GridSample, the AffineGrid that feeds it, and DeformConv.

use super::conv::{Conv, add_bias, conv_shape};
use super::resize::cubic_weight;
use crate::ops::Fallback::{Int, String as Text};
use crate::ops::Role;
use crate::ops::Trait::{Convolves, Noisy};
use crate::ops::claims::cost;
use crate::ops::compute::linear::product::multiply_stacks;
use crate::ops::compute::support::*;

const CENTERS: (&str, Fallback) = ("align_corners", Int(0));
const ZEROS: (&str, Fallback) = ("padding_mode", Text("zeros"));
const GRID_SAMPLE: Op = Op::new("GridSample", 16)
    .roles(&[Role::Data, Role::Coordinates])
    .inputs(2, 2)
    .infer(infer_grid_sample)
    .evaluate(grid_sample);

pub(in crate::ops) const OPS: &[Op] = &[
    GRID_SAMPLE.defaults(&[CENTERS, ZEROS, ("mode", Text("bilinear"))]),
    GRID_SAMPLE.since(20).defaults(&[CENTERS, ZEROS, ("mode", Text("linear"))]),
    Op::new("AffineGrid", 20)
        .roles(&[Role::Data, Role::Size])
        .inputs(2, 2)
        .defaults(&[CENTERS])
        .infer(infer_affine_grid)
        .evaluate(affine_grid),
    Op::new("DeformConv", 19)
        .traits(&[Noisy, Convolves])
        .roles(&[Role::Data, Role::Data, Role::Coordinates])
        .flops(cost::convolution)
        .inputs(3, 5)
        .defaults(&[("group", Int(1)), ("offset_group", Int(1))])
        .infer(|call| Ok(vec![Fact::new(call.input(0)?.dtype, conv_shape(call, 1)?)]))
        .evaluate(deform_conv),
];

#[derive(Clone, Copy, PartialEq)]
enum Interpolation {
    Nearest,
    Linear,
    Cubic,
}

/// What lies outside the image.
#[derive(Clone, Copy, PartialEq)]
enum Outside {
    Zeros,
    Border,
    /// Its mirror image, about a line this far beyond the outermost pixels' centers.
    Reflection(f64),
}

impl Outside {
    fn bring_inside(self, x: f64, size: usize) -> f64 {
        let last = (size - 1) as f64;
        match self {
            Outside::Zeros => x,
            Outside::Reflection(margin) if size > 1 => {
                let span = last + 2.0 * margin;
                span - ((x + margin).rem_euclid(2.0 * span) - span).abs() - margin
            }
            _ => x.clamp(0.0, last),
        }
    }
}

/// The pixels that contribute to a point, as positions in a plane with their weights.
fn taps(point: &[f64], sizes: &[usize], interpolation: Interpolation, outside: Outside) -> Result<Vec<(usize, f64)>> {
    let mut taps = vec![(0, 1.0)];
    for (&x, &size) in point.iter().zip(sizes) {
        if !x.is_finite() {
            return Err(unsupported!("runtimes differ on sampling at {x}"));
        }
        let (base, steps) = match interpolation {
            Interpolation::Nearest => (x.round_ties_even(), 0..1),
            Interpolation::Linear => (x.floor(), 0..2),
            Interpolation::Cubic => (x.floor(), -1..3),
        };
        let neighbours = steps.filter_map(|step| {
            let distance = (x - base - f64::from(step)).abs();
            let weight = match interpolation {
                Interpolation::Nearest => 1.0,
                Interpolation::Linear => 1.0 - distance,
                Interpolation::Cubic => cubic_weight(distance, -0.75),
            };
            let at = outside.bring_inside(base + f64::from(step), size);
            (0.0..size as f64).contains(&at).then_some((at as usize, weight))
        });
        taps = neighbours
            .flat_map(|(at, weight)| taps.iter().map(move |tap| (tap.0 * size + at, tap.1 * weight)))
            .collect();
    }
    Ok(taps)
}

fn weighted_sum(plane: &[f64], taps: &[(usize, f64)]) -> f64 {
    taps.iter().fold(0.0, |sum, &(at, weight)| sum + plane[at] * weight)
}

/// Each axis multiplies the number of taps.
fn check_spatial_rank(x: &Tensor) -> Result<()> {
    if (3..=6).contains(&x.rank()) { Ok(()) } else { Err(unsupported!("the evaluator samples 1 to 4 spatial axes")) }
}

fn infer_grid_sample(call: &Call) -> Result<Vec<Fact>> {
    let x = call.input(0)?;
    Ok(vec![match (x.shape.as_deref(), call.input(1)?.shape.as_deref()) {
        (Some([batch, channels, sizes @ ..]), Some([grids, points @ .., rank])) => {
            ensure!(sizes.len() == points.len(), "the image and the grid differ in rank");
            same_size(rank, &sizes.len().into())?;
            shaped(x.dtype, [&[same_size(batch, grids)?, channels.clone()], points].concat())
        }
        _ => Fact::new(x.dtype, None),
    }])
}

fn grid_sample(call: &Call) -> Result<Vec<Tensor>> {
    require_elements(call, [0])?;
    let (x, (_, shape), corners) = (call.tensor(0)?, call.output_layout(0)?, call.flag("align_corners")?);
    check_spatial_rank(x)?;
    let interpolation = match call.string("mode")? {
        "nearest" => Interpolation::Nearest,
        "linear" | "bilinear" => Interpolation::Linear,
        "cubic" | "bicubic" => Interpolation::Cubic,
        other => return Err(invalid!("`{other}` is not a mode of interpolation")),
    };
    let outside = match call.string("padding_mode")? {
        "zeros" => Outside::Zeros,
        "border" => Outside::Border,
        "reflection" => Outside::Reflection(if corners { 0.0 } else { 0.5 }),
        other => return Err(invalid!("`{other}` is not a padding mode")),
    };
    let (sizes, channels, points) = (&x.shape()[2..], shape[1], shape[2..].iter().product::<usize>());
    // In `f32`, so that a point halfway between pixels rounds as it does at run time.
    let to_pixels = |(&unit, &size): (&f64, &usize)| {
        let (unit, size) = (unit as f32 + 1.0, size as f32);
        f64::from(if corners { unit / 2.0 * (size - 1.0) } else { (unit * size - 1.0) / 2.0 })
    };
    let (image, plane, mut y) = (floats(x)?, sizes.iter().product::<usize>(), filled(&shape, 0.0)?);
    for (index, point) in floats(call.tensor(1)?)?.chunks(sizes.len()).enumerate() {
        let point: Vec<f64> = point.iter().rev().zip(sizes).map(to_pixels).collect();
        let is_beyond = |(&x, &size): (&f64, &usize)| x != outside.bring_inside(x, size);
        if (interpolation, outside) == (Interpolation::Cubic, Outside::Border) && point.iter().zip(sizes).any(is_beyond)
        {
            return Err(unsupported!("runtimes differ on cubic sampling beyond the border"));
        }
        let taps = taps(&point, sizes, interpolation, outside)?;
        spend(&[channels, taps.len()])?;
        for line in (0..channels).map(|channel| index / points * channels + channel) {
            y[line * points + index % points] = weighted_sum(&image[line * plane..], &taps);
        }
    }
    float_outputs(call, [y])
}

fn infer_affine_grid(call: &Call) -> Result<Vec<Fact>> {
    let dtype = call.input(0)?.dtype;
    let Some(size) = sizes_in(call, 1)? else { return Ok(vec![Fact::new(dtype, None)]) };
    ensure!(matches!(size.len(), 4 | 5), "the size must list 4 or 5 axes");
    Ok(vec![shaped(dtype, [&size[..1], &size[2..], &[(size.len() - 2).into()]].concat())])
}

fn affine_grid(call: &Call) -> Result<Vec<Tensor>> {
    let ((_, shape), corners) = (call.output_layout(0)?, call.flag("align_corners")?);
    let (rank, mut grid) = (shape.len() - 2, room_for(&shape)?);
    let (theta, sizes) = (floats_shaped(call.tensor(0)?, &[shape[0], rank, rank + 1])?, &shape[1..=rank]);
    if corners && sizes.contains(&1) {
        return Err(unsupported!("an axis of one pixel has no two corners"));
    }
    let to_unit = |(&at, &size): (&usize, &usize)| {
        if corners { 2.0 * at as f64 / (size - 1) as f64 - 1.0 } else { (2 * at + 1) as f64 / size as f64 - 1.0 }
    };
    for matrix in theta.chunks(rank * (rank + 1)) {
        for_each_index(sizes, |index| {
            let point = index.iter().zip(sizes).rev().map(to_unit).chain([1.0]);
            grid.extend(matrix.chunks(rank + 1).map(|row| point.clone().zip(row).map(|(x, m)| x * m).sum::<f64>()));
        });
    }
    float_outputs(call, [grid])
}

fn deform_conv(call: &Call) -> Result<Vec<Tensor>> {
    require_elements(call, 0..3)?;
    let (x, w, (_, shape)) = (call.tensor(0)?, call.tensor(1)?, call.output_layout(0)?);
    check_spatial_rank(x)?;
    let (Conv { window, group }, fields) = (Conv::of(call)?, positive_attribute(call, "offset_group")?);
    let (batch, channels, sizes, rank) = (shape[0], x.shape()[1], &x.shape()[2..], window.rank());
    let fits = w.shape()[1].checked_mul(group) == Some(channels) && shape[1] % group == 0 && channels % fields == 0;
    ensure!(fits, "weights {:?} in {group} groups do not fit input {:?}", w.shape(), x.shape());
    let (count, windows, plane) = (element_count(&window.kernel)?, element_count(&shape[2..])?, element_count(sizes)?);
    let per_window = |depth: usize| [&[batch, depth], &shape[2..]].concat();
    let offsets = floats_shaped(call.tensor(2)?, &per_window(fields * count * rank))?;
    let mask = floats_or(call.optional_tensor(4)?, &per_window(fields * count), 1.0)?;
    let (image, mut patches) = (floats(x)?, filled(&[batch, channels, count, windows], 0.0)?);
    let coordinates = |shape: &[usize], steps: &[usize]| {
        let mut all = Vec::new();
        for_each_index(shape, |index| all.extend(index.iter().zip(steps).map(|(at, step)| (at * step) as f64)));
        all
    };
    let (reaches, origins) =
        (coordinates(&window.kernel, &window.dilations), coordinates(&shape[2..], &window.strides));
    // A row is one tap of one offset field of one sample.
    for (row, reach) in (0..batch * fields * count).zip(reaches.chunks(rank).cycle()) {
        for (at, origin) in origins.chunks(rank).enumerate() {
            let coordinate = |axis: usize| {
                origin[axis] + reach[axis] - window.pads[axis] as f64 + offsets[(row * rank + axis) * windows + at]
            };
            let taps =
                taps(&(0..rank).map(coordinate).collect::<Vec<_>>(), sizes, Interpolation::Linear, Outside::Zeros)?;
            for line in (0..channels / fields).map(|channel| row / count * (channels / fields) + channel) {
                patches[(line * count + row % count) * windows + at] =
                    mask[row * windows + at] * weighted_sum(&image[line * plane..], &taps);
            }
        }
    }
    let depth = channels / group * count;
    let mut y =
        multiply_stacks((&floats(w)?, &[group, shape[1] / group, depth]), (&patches, &[batch, group, depth, windows]))?;
    add_bias(&mut y, &shape, call.optional_tensor(3)?)?;
    float_outputs(call, [y])
}
