//! Convolution and its transpose, as matrix products over unfolded patches, and Col2Im.

use super::window::{AutoPad, Span, Window, declared_kernel, size_list};
use crate::ops::Trait::{BearsFloat16, Bilinear, Convolves, Noisy};
use crate::ops::claims::{
    axes::{self, Followed},
    cost,
};
use crate::ops::compute::support::*;
use graphwright_kernels::Workspace;

pub(in crate::ops) const CONV_DEFAULTS: &[(&str, Fallback)] =
    &[("auto_pad", Fallback::String("NOTSET")), ("group", Fallback::Int(1))];

pub(in crate::ops) const OPS: &[Op] = &[
    Op::new("Conv", 1)
        .traits(&[Noisy, Bilinear, Convolves, BearsFloat16])
        .flops(cost::convolution)
        .axes(conv_axes)
        .inputs(2, 3)
        .defaults(CONV_DEFAULTS)
        .infer(|call| Ok(vec![Fact::new(shared_dtype(call, 0..3)?, conv_shape(call, 1)?)]))
        .evaluate(|call| Ok(vec![with_number!(call.tensor(0)?.dtype(), conv(call))?])),
    Op::new("ConvTranspose", 1)
        .traits(&[Noisy, Bilinear, Convolves, BearsFloat16])
        .flops(|sizes| sizes.filtering(sizes.read(0)?, 1))
        .axes(axes::batch)
        .inputs(2, 3)
        .defaults(CONV_DEFAULTS)
        .infer(infer_transposed)
        .evaluate(|call| Ok(vec![with_number!(call.tensor(0)?.dtype(), conv_transpose(call))?])),
    Op::new("Col2Im", 18)
        .inputs(3, 3)
        .infer(infer_col2im)
        .evaluate(|call| Ok(vec![with_number!(call.tensor(0)?.dtype(), col2im(call))?])),
];

/// `Conv`, `ConvTranspose`, or a variant with the same attributes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Conv {
    /// The geometry.
    pub window: Window,
    /// Into how many independent groups the channels fall.
    pub group: usize,
}

impl Conv {
    /// Fails if neither the weights nor an attribute give the kernel's shape.
    pub fn of(call: &Call) -> Result<Conv> {
        let weights = if call.op.name == "QLinearConv" { 3 } else { 1 };
        Conv::if_known(call, weights)?.ok_or_else(|| unsupported!("the kernel's shape is unknown"))
    }

    fn if_known(call: &Call, weights: usize) -> Result<Option<Conv>> {
        let stored = call.input(weights)?.shape.as_ref();
        let stored: Option<Vec<usize>> = stored.and_then(|shape| shape.iter().skip(2).map(Dim::as_usize).collect());
        let declared = declared_kernel(call)?;
        if let (Some(stored), Some(declared)) = (&stored, &declared) {
            ensure!(stored == declared, "`kernel_shape` is {declared:?}, but the weights have {stored:?}");
        }
        let Some(kernel) = stored.or(declared) else { return Ok(None) };
        let group = if call.attributes.get("group").is_some() { positive_attribute(call, "group")? } else { 1 };
        Ok(Some(Conv { window: Window::new(call, kernel)?, group }))
    }
}

/// The samples follow the input's. Without groups, each channel follows one filter. A fourth input is added.
pub(in crate::ops) fn conv_axes(call: &Call, shape: &[Dim], axis: usize) -> Option<Followed> {
    let mut followed = match axis {
        0 => axes::of_input(0, 0),
        1 if call.int("group").ok()? == 1 => {
            axes::of_input(1, 0).into_iter().chain(axes::from_end(call, [2], 1)?).collect()
        }
        _ => return None,
    };
    followed.extend(axes::from_end(call, [3], shape.len() - axis)?);
    Some(followed)
}

/// The shape of convolving input 0 with the weights in the given slot.
pub(in crate::ops) fn conv_shape(call: &Call, weights: usize) -> Result<Option<Dims>> {
    let (x, w) = (call.input(0)?, call.input(weights)?);
    let features = w.shape.as_ref().and_then(|shape| shape.first().cloned()).unwrap_or_else(|| call.fresh());
    match Conv::if_known(call, weights)? {
        Some(conv) => conv.window.output_shape(call, x, features).map(Some),
        None => Ok(with_unknown_extents(call, x, features)),
    }
}

fn with_unknown_extents(call: &Call, x: &Fact, features: Dim) -> Option<Dims> {
    let [batch, _, spatial @ ..] = x.shape.as_deref()? else { return None };
    Some([batch.clone(), features].into_iter().chain(spatial.iter().map(|_| call.fresh())).collect())
}

fn conv<T: Number>(call: &Call) -> Result<Tensor> {
    let (x, w, (dtype, shape)) = (call.tensor(0)?, call.tensor(1)?, call.output_layout(0)?);
    let mut y = convolve(&Conv::of(call)?, (&T::load(x)?, x.shape()), (&T::load(w)?, w.shape()), &shape)?;
    add_bias(&mut y, &shape, call.optional_tensor(2)?)?;
    T::store(dtype, &shape, y)
}

/// Convolves into a result of `shape`, which [`conv_shape`] gave.
pub(in crate::ops::compute) fn convolve<T: Number>(
    Conv { window, group }: &Conv,
    (x, x_shape): (&[T], &[usize]),
    (w, w_shape): (&[T], &[usize]),
    shape: &[usize],
) -> Result<Vec<T>> {
    let (features, channels) = (w_shape[0] / group, w_shape[1]);
    let fits = features * group == w_shape[0] && channels.checked_mul(*group) == Some(x_shape[1]);
    ensure!(fits, "weights {w_shape:?} in {group} groups do not fit input {x_shape:?}");
    let mut y = filled(shape, T::ZERO)?;
    if y.is_empty() || x.is_empty() {
        return Ok(y);
    }
    let [plane, taps, windows] = [x_shape, w_shape, shape].map(|shape| shape[2..].iter().product::<usize>());
    spend(&[x.len() / plane, taps, windows])?;
    T::spend_on_products(y.len(), channels * taps)?;
    let spans = window.spans(&x_shape[2..], &shape[2..], &window.pads_for(&x_shape[2..])?)?;
    // Taps in the padding are never written, so they stay zero for all groups.
    let mut patches = filled(&[channels, taps, windows], T::ZERO)?;
    let mut workspace = Workspace::new();
    let weights = w.chunks(features * channels * taps).cycle();
    for ((x, y), w) in x.chunks(channels * plane).zip(y.chunks_mut(features * windows)).zip(weights) {
        for (x, patches) in x.chunks(plane).zip(patches.chunks_mut(taps * windows)) {
            for span in &spans {
                span.pairs().for_each(|(window, source)| patches[span.tap * windows + window] = x[source]);
            }
        }
        let depth = channels * taps;
        T::multiply(Factor::new(w, features, depth), Factor::new(&patches, depth, windows), y, &mut workspace);
    }
    Ok(y)
}

/// Adds one number to each channel.
pub(in crate::ops::compute) fn add_bias<T: Number>(y: &mut [T], shape: &[usize], bias: Option<&Tensor>) -> Result<()> {
    let Some(bias) = bias else { return Ok(()) };
    ensure!(bias.len() == shape[1], "a bias of shape {:?} does not fit {} channels", bias.shape(), shape[1]);
    for (plane, &bias) in y.chunks_mut(shape[2..].iter().product::<usize>().max(1)).zip(T::load(bias)?.iter().cycle()) {
        plane.iter_mut().for_each(|y| *y = y.plus(bias));
    }
    Ok(())
}

/// The size of a transposed convolution along each axis before any padding is cut off.
fn uncropped_sizes(call: &Call, window: &Window, input: &[Dim]) -> Result<Dims> {
    let extra = size_list(call, "output_padding", window.rank(), 0)?;
    let size = |axis: usize| {
        (&input[axis] - 1) * Dim::from(window.strides[axis]) + Dim::from(window.extent(axis) + extra[axis])
    };
    Ok((0..window.rank()).map(size).collect())
}

/// The spatial part of `output_shape`, which some models give with the batch and the channels.
fn requested_sizes(call: &Call, rank: usize) -> Result<Option<Vec<usize>>> {
    let Some(given) = call.attributes.ints("output_shape")?.filter(|given| !given.is_empty()) else { return Ok(None) };
    let skipped = if given.len() == rank + 2 { 2 } else { 0 };
    Ok(Some(size_list(call, "output_shape", rank + skipped, 0)?.split_off(skipped)))
}

fn infer_transposed(call: &Call) -> Result<Vec<Fact>> {
    let (x, dtype) = (call.input(0)?, shared_dtype(call, 0..3)?);
    let per_group = call.input(1)?.shape.as_ref().and_then(|shape| shape.get(1));
    let group = Dim::from(positive_attribute(call, "group")?);
    let features = per_group.map_or_else(|| call.fresh(), |features| features * group);
    let Some(Conv { window, .. }) = Conv::if_known(call, 1)? else {
        return Ok(vec![Fact::new(dtype, with_unknown_extents(call, x, features))]);
    };
    let mut shape = window.input_shape(call, x)?;
    shape[1] = features;
    let (uncropped, requested) = (uncropped_sizes(call, &window, &shape[2..])?, requested_sizes(call, window.rank())?);
    for (axis, size) in shape[2..].iter_mut().enumerate() {
        *size = match &requested {
            Some(requested) => requested[axis].into(),
            // ONNX Runtime does not grow the result to reach this size.
            None if window.keeps_size() => Some(&*size * Dim::from(window.strides[axis]))
                .filter(|size| size.known_le(&uncropped[axis]) == Some(true))
                .unwrap_or_else(|| call.fresh()),
            None => &uncropped[axis] - Dim::from(window.total_pad(axis)),
        };
        ensure!(size.known_le(&Dim::ZERO) != Some(true), "the padding leaves nothing of the result");
    }
    Ok(vec![Fact::new(dtype, Some(shape))])
}

impl Window {
    /// How much is cut off the beginning of each axis of a transposed convolution's result.
    pub(crate) fn transposed_pads(&self, call: &Call, input: &[usize], output: &[usize]) -> Result<Vec<usize>> {
        if !self.keeps_size() && requested_sizes(call, self.rank())?.is_none() {
            return Ok(self.pads.clone());
        }
        let uncropped = uncropped_sizes(call, self, &input.iter().map(|&size| size.into()).collect::<Dims>())?;
        let pad = |(uncropped, &output): (&Dim, &usize)| {
            let total = uncropped.as_usize().ok_or_else(|| invalid!("the result is too large"))?.saturating_sub(output);
            Ok(if self.auto_pad == AutoPad::SameUpper { total / 2 } else { total.div_ceil(2) })
        };
        uncropped.iter().zip(output).map(pad).collect()
    }
}

/// Adds each element of the patches to the place in `image` that its tap covers.
fn fold_patches<T: Number>(patches: &[T], windows: usize, spans: &[Span], image: &mut [T]) {
    for span in spans {
        span.pairs().for_each(|(window, at)| image[at] = image[at].plus(patches[span.tap * windows + window]));
    }
}

fn conv_transpose<T: Number>(call: &Call) -> Result<Tensor> {
    let (x, w, (dtype, shape)) = (call.tensor(0)?, call.tensor(1)?, call.output_layout(0)?);
    let Conv { window, group } = Conv::of(call)?;
    let (channels, features) = (w.shape()[0] / group, w.shape()[1]);
    let fits = channels * group == w.shape()[0] && w.shape()[0] == x.shape()[1];
    ensure!(fits, "weights {:?} in {group} groups do not fit input {:?}", w.shape(), x.shape());
    let mut y = filled(&shape, T::ZERO)?;
    if !y.is_empty() && !x.is_empty() {
        let (input, output) = (&x.shape()[2..], &shape[2..]);
        let [windows, taps, plane] = [input, &window.kernel, output].map(|sizes| sizes.iter().product::<usize>());
        spend(&[y.len() / plane, taps, windows, channels.div_ceil(T::TERMS_PER_STEP)])?;
        let spans = window.spans(output, input, &window.transposed_pads(call, input, output)?)?;
        let mut patches = filled(&[features, taps, windows], T::ZERO)?;
        let (x, w, mut workspace) = (T::load(x)?, T::load(w)?, Workspace::new());
        let weights = w.chunks(channels * features * taps).cycle();
        for ((x, y), w) in x.chunks(channels * windows).zip(y.chunks_mut(features * plane)).zip(weights) {
            let w = Factor::new(w, channels, features * taps).transposed_if(true);
            T::multiply(w, Factor::new(x, channels, windows), &mut patches, &mut workspace);
            for (patches, image) in patches.chunks(taps * windows).zip(y.chunks_mut(plane)) {
                fold_patches(patches, windows, &spans, image);
            }
        }
    }
    add_bias(&mut y, &shape, call.optional_tensor(2)?)?;
    T::store(dtype, &shape, y)
}

fn infer_col2im(call: &Call) -> Result<Vec<Fact>> {
    let (dtype, [batch, rows, _]) = (call.input(0)?.dtype, dims_of(call, 0)?);
    let Some(image) = sizes_in(call, 1)? else { return Ok(vec![Fact::new(dtype, None)]) };
    let taps = call.input(2)?.known_elements().map(|block| block.into_iter().product::<Dim>());
    let channels = taps.and_then(|taps| rows.exact_div(&taps)).unwrap_or_else(|| call.fresh());
    Ok(vec![shaped(dtype, [batch, channels].into_iter().chain(image))])
}

fn col2im<T: Number>(call: &Call) -> Result<Tensor> {
    let (x, (dtype, shape)) = (call.tensor(0)?, call.output_layout(0)?);
    let block = call.tensor(2)?.to_i64s()?.into_iter().map(|size| size.max(0) as usize).collect();
    let window = Window::new(call, block)?;
    ensure!(window.rank() + 2 == shape.len(), "the block and the image differ in rank");
    let mut y = filled(&shape, T::ZERO)?;
    let grid = (0..window.rank()).map(|axis| window.output_size(axis, &shape[axis + 2].into())?.as_usize());
    let grid: Shape = grid.collect::<Option<_>>().ok_or_else(|| invalid!("the block does not fit the image"))?;
    let (taps, windows) = (element_count(&window.kernel)?, element_count(&grid)?);
    ensure!(x.shape()[2] == windows, "the image has {windows} blocks, but the input has {}", x.shape()[2]);
    if !y.is_empty() && !x.is_empty() {
        let spans = window.spans(&shape[2..], &grid, &window.pads)?;
        for (patches, image) in T::load(x)?.chunks(taps * windows).zip(y.chunks_mut(shape[2..].iter().product())) {
            fold_patches(patches, windows, &spans, image);
        }
    }
    T::store(dtype, &shape, y)
}
