//! Operators on boxes within an image: RoiAlign, MaxRoiPool and NonMaxSuppression.

use super::window::size_list;
use crate::ops::Fallback::{Float, Int, String as Text};
use crate::ops::Role;
use crate::ops::Trait::Compares;
use crate::ops::compute::support::*;

/// The most samples that RoiAlign takes along one side of a bin.
const MAX_SAMPLES: usize = 1 << 10;

const ROI_ALIGN: Op = Op::new("RoiAlign", 10)
    .roles(&[Role::Data, Role::Coordinates])
    .inputs(3, 3)
    .defaults(&[
        ("mode", Text("avg")),
        ("output_height", Int(1)),
        ("output_width", Int(1)),
        ("sampling_ratio", Int(0)),
        ("spatial_scale", Float(1.0)),
    ])
    .infer(|call| {
        infer_pooled(call, &[positive_attribute(call, "output_height")?, positive_attribute(call, "output_width")?])
    })
    .evaluate(roi_align);

pub(in crate::ops) const OPS: &[Op] = &[
    ROI_ALIGN,
    ROI_ALIGN.since(16).defaults(&[
        ("coordinate_transformation_mode", Text("half_pixel")),
        ("mode", Text("avg")),
        ("output_height", Int(1)),
        ("output_width", Int(1)),
        ("sampling_ratio", Int(0)),
        ("spatial_scale", Float(1.0)),
    ]),
    Op::new("MaxRoiPool", 1)
        .roles(&[Role::Data, Role::Coordinates])
        .inputs(2, 2)
        .defaults(&[("spatial_scale", Float(1.0))])
        .infer(|call| infer_pooled(call, &size_list(call, "pooled_shape", 2, 1)?))
        .evaluate(max_roi_pool),
    Op::new("NonMaxSuppression", 10)
        .traits(&[Compares])
        .inputs(2, 5)
        .defaults(&[("center_point_box", Int(0))])
        .infer(|call| Ok(vec![shaped(Some(DType::I64), [call.fresh(), 3.into()])]))
        .evaluate(suppress),
];

fn infer_pooled(call: &Call, bins: &[usize]) -> Result<Vec<Fact>> {
    let ([_, channels, _, _], [regions, _]) = (dims_of(call, 0)?, dims_of(call, 1)?);
    Ok(vec![shaped(call.input(0)?.dtype, [regions, channels, bins[0].into(), bins[1].into()])])
}

/// The two pixels on either side of a sample along one axis, with their weights.
type Neighbours = [(usize, f64); 2];

/// The samples of each bin along one axis.
fn samples_by_bin(start: f32, extent: f32, bins: usize, ratio: i64, size: usize) -> Result<Vec<Vec<Neighbours>>> {
    let bin_size = extent / bins as f32;
    let count = if ratio > 0 { ratio as usize } else { bin_size.ceil() as usize };
    if count > MAX_SAMPLES {
        return Err(unsupported!("{count} samples across a bin are too many"));
    }
    spend(&[bins, count + 1, size_of::<Neighbours>()])?;
    let sample = |bin: usize, index: usize| {
        let x = start + bin as f32 * bin_size + (index as f32 + 0.5) * bin_size / count as f32;
        if !(-1.0..=size as f32).contains(&x) {
            return [(0, 0.0); 2];
        }
        let x = f64::from(x).clamp(0.0, (size - 1) as f64);
        [(x as usize, 1.0 - x.fract()), (x.ceil() as usize, x.fract())]
    };
    Ok((0..bins).map(|bin| (0..count).map(|index| sample(bin, index)).collect()).collect())
}

fn roi_align(call: &Call) -> Result<Vec<Tensor>> {
    require_elements(call, [0])?;
    let (x, (_, shape), scale) = (call.tensor(0)?, call.output_layout(0)?, call.float("spatial_scale")?);
    let ([batch, channels, height, width], ratio) = (sizes_of(x)?, call.int("sampling_ratio")?);
    let half_pixel = call.opset >= 16 && call.string("coordinate_transformation_mode")? == "half_pixel";
    let mode = call.string("mode")?;
    ensure!(matches!(mode, "avg" | "max"), "`{mode}` is not a mode of pooling");
    let (regions, samples) =
        (floats_shaped(call.tensor(1)?, &[shape[0], 4])?, floats_shaped(call.tensor(2)?, &shape[..1])?);
    let (image, mut y) = (floats(x)?, room_for(&shape)?);
    for (region, sample) in regions.chunks(4).zip(samples) {
        let along = |axis: usize, bins, size| {
            let [start, end] =
                [axis, axis + 2].map(|edge| region[edge] as f32 * scale - if half_pixel { 0.5 } else { 0.0 });
            samples_by_bin(start, if half_pixel { end - start } else { (end - start).max(1.0) }, bins, ratio, size)
        };
        let (rows, columns) = (along(1, shape[2], height)?, along(0, shape[3], width)?);
        let [tall, wide] = [&rows, &columns].map(|bins| bins.iter().flatten().flatten().count());
        spend(&[channels, tall, wide])?;
        for plane in image.chunks(height * width).skip(position_below(sample as i64, batch)? * channels).take(channels)
        {
            for (rows, columns) in rows.iter().flat_map(|rows| columns.iter().map(move |columns| (rows, columns))) {
                let terms = rows.iter().flatten().flat_map(|&(row, above)| {
                    columns.iter().flatten().map(move |&(column, beside)| plane[row * width + column] * above * beside)
                });
                y.push(match mode {
                    "avg" => terms.sum::<f64>() / (rows.len() * columns.len()).max(1) as f64,
                    _ => terms.reduce(f64::max).unwrap_or(0.0),
                });
            }
        }
    }
    float_outputs(call, [y])
}

fn max_roi_pool(call: &Call) -> Result<Vec<Tensor>> {
    require_elements(call, [0])?;
    let (x, (_, shape), scale) = (call.tensor(0)?, call.output_layout(0)?, call.float("spatial_scale")?);
    let ([batch, channels, height, width], image, mut y) = (sizes_of(x)?, floats(x)?, room_for(&shape)?);
    spend(&[shape[0], channels, height + shape[2], width + shape[3]])?;
    for region in floats_shaped(call.tensor(1)?, &[shape[0], 5])?.chunks(5) {
        let pixels = |axis: usize, bin: usize, bins: usize, size: usize| {
            let [start, end] = [axis + 1, axis + 3].map(|edge| (region[edge] as f32 * scale).round());
            let bin_size = (end - start + 1.0).max(1.0) / bins as f32;
            let edges = [(bin as f32 * bin_size).floor(), ((bin + 1) as f32 * bin_size).ceil()];
            let [low, high] = edges.map(|edge| ((start + edge) as usize).min(size));
            low..high
        };
        for plane in
            image.chunks(height * width).skip(position_below(region[0] as i64, batch)? * channels).take(channels)
        {
            for_each_index(&shape[2..], |bin| {
                let (rows, columns) = (pixels(1, bin[0], shape[2], height), pixels(0, bin[1], shape[3], width));
                let values = rows.flat_map(|row| columns.clone().map(move |column| plane[row * width + column]));
                y.push(values.reduce(f64::max).unwrap_or(0.0));
            });
        }
    }
    float_outputs(call, [y])
}

/// The low and high edge along each of two axes.
type Rectangle = [[f32; 2]; 2];

/// Intersection over union, or 0.
fn overlap(a: Rectangle, b: Rectangle) -> f32 {
    let area = |sides: Rectangle| sides.map(|[low, high]| (high - low).max(0.0)).iter().product::<f32>();
    let common = area([0, 1].map(|axis| [a[axis][0].max(b[axis][0]), a[axis][1].min(b[axis][1])]));
    if common > 0.0 { common / (area(a) + area(b) - common) } else { 0.0 }
}

fn suppress(call: &Call) -> Result<Vec<Tensor>> {
    let (boxes, scores, centered) = (call.tensor(0)?, call.tensor(1)?, call.flag("center_point_box")?);
    let [batch, classes, count] = sizes_of(scores)?;
    ensure!(boxes.shape() == [batch, count, 4], "boxes {:?} do not fit scores {:?}", boxes.shape(), scores.shape());
    let given = |slot| Ok::<_, crate::Error>(call.optional_tensor(slot)?.filter(|tensor| !tensor.is_empty()));
    let limit = given(2)?.map_or(Ok(0), int_scalar)?.max(0) as usize;
    let (most_overlap, threshold) =
        (given(3)?.map_or(Ok(0.0), float_scalar)?, given(4)?.map(float_scalar).transpose()?);
    ensure!((0.0..=1.0).contains(&most_overlap), "the overlap threshold must lie between 0 and 1");
    let to_rectangle = |numbers: &[f32]| {
        [0, 1].map(|axis| match (numbers[axis], numbers[axis + 2]) {
            (center, side) if centered => [center - side / 2.0, center + side / 2.0],
            (a, b) => [a.min(b), a.max(b)],
        })
    };
    let rectangles: Vec<Rectangle> = boxes.values::<f32>()?.chunks(4).map(to_rectangle).collect();
    spend(&[scores.len(), limit.min(count)])?;
    let mut selected = Vec::new();
    for (line, scores) in floats(scores)?.chunks(count.max(1)).enumerate() {
        let rectangles = &rectangles[line / classes * count..];
        let mut candidates: Vec<usize> =
            (0..count).filter(|&i| threshold.is_none_or(|least| scores[i] > least)).collect();
        // Adding 0 makes the two zeros tie.
        candidates.sort_by(|&a, &b| (scores[b] + 0.0).total_cmp(&(scores[a] + 0.0)));
        let mut kept: Vec<usize> = Vec::new();
        for next in candidates {
            if kept.len() < limit
                && kept.iter().all(|&i| overlap(rectangles[next], rectangles[i]) <= most_overlap as f32)
            {
                kept.push(next);
            }
        }
        selected.extend(kept.into_iter().flat_map(|index| [line / classes, line % classes, index].map(|n| n as i64)));
    }
    Ok(vec![Tensor::new(&[selected.len() / 3, 3], selected)?])
}
