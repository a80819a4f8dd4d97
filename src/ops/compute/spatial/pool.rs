//! Pooling over windows or whole planes, and MaxUnpool.

use super::window::{Span, Window};
use crate::ops::Fallback::Int;
use crate::ops::Trait::{BearsFloat16, Exact, Noisy, Reduces};
use crate::ops::claims::{axes, cost};
use crate::ops::compute::support::*;

const UNPADDED: (&str, Fallback) = ("auto_pad", Fallback::String("NOTSET"));
const FLOOR_MODE: (&str, Fallback) = ("ceil_mode", Int(0));

const fn pool_op(name: &'static str, since: i64) -> Op {
    Op::new(name, since).flops(cost::per_operand).axes(axes::planes)
}

const fn global_pool_op(name: &'static str, since: i64) -> Op {
    pool_op(name, since).traits(&[Reduces])
}

pub(in crate::ops) const OPS: &[Op] = &[
    pool_op("MaxPool", 1)
        .traits(&[Exact, BearsFloat16])
        .defaults(&[UNPADDED, FLOOR_MODE, ("storage_order", Int(0))])
        .infer(infer)
        .evaluate(max_pool),
    pool_op("AveragePool", 1)
        .traits(&[Noisy, BearsFloat16])
        .defaults(&[UNPADDED, FLOOR_MODE, ("count_include_pad", Int(0))])
        .infer(infer)
        .evaluate(average_pool),
    // In the first versions `p` is a float.
    pool_op("LpPool", 1).infer(infer),
    pool_op("LpPool", 2).defaults(&[UNPADDED, FLOOR_MODE, ("p", Int(2))]).infer(infer).evaluate(lp_pool),
    global_pool_op("GlobalLpPool", 1).infer(infer_global),
    global_pool_op("GlobalLpPool", 2).defaults(&[("p", Int(2))]).infer(infer_global).evaluate(global_lp),
    global_pool_op("GlobalAveragePool", 1)
        .traits(&[Noisy, BearsFloat16])
        .infer(infer_global)
        .evaluate(|call| global(call, &|plane| plane.iter().sum::<f64>() / plane.len() as f64)),
    global_pool_op("GlobalMaxPool", 1)
        .traits(&[Exact, BearsFloat16])
        .infer(infer_global)
        .evaluate(|call| global(call, &|plane| plane.iter().copied().fold(f64::NAN, f64::max))),
    Op::new("MaxUnpool", 9).inputs(2, 3).infer(infer_unpool).evaluate(unpool),
];

fn infer(call: &Call) -> Result<Vec<Fact>> {
    let (x, window) = (call.input(0)?, Window::of_pool(call)?);
    let mut shape = window.input_shape(call, x)?;
    for (axis, size) in shape[2..].iter_mut().enumerate() {
        // ONNX Runtime pads as if there were no dilation, and so gets another size than ONNX.
        let is_disputed = window.keeps_size() && window.extent(axis) > window.kernel[axis];
        *size = window.pooled_size(call, axis, size).filter(|_| !is_disputed).unwrap_or_else(|| call.fresh());
    }
    Ok(vec![Fact::new(x.dtype, Some(shape.clone())), Fact::new(Some(DType::I64), Some(shape))])
}

/// A pool whose sizes are all known.
struct Pool<'a> {
    x: &'a Tensor,
    shape: Shape,
    window: Window,
    pads: Vec<usize>,
    spans: Vec<Span>,
}

impl<'a> Pool<'a> {
    fn of(call: &Call<'a>) -> Result<Pool<'a>> {
        let (x, window) = (call.tensor(0)?, Window::of_pool(call)?);
        let shape = infer(call)?[0].static_shape();
        let shape = shape.ok_or_else(|| unsupported!("runtimes differ on how many windows fit {:?}", x.shape()))?;
        ensure!(!x.shape()[2..].contains(&0), "there is nothing to pool in shape {:?}", x.shape());
        let pads = window.pads_for(&x.shape()[2..])?;
        spend(&[element_count(&shape)?, element_count(&window.kernel)?])?;
        let spans = if shape.contains(&0) { Vec::new() } else { window.spans(&x.shape()[2..], &shape[2..], &pads)? };
        Ok(Pool { x, shape, window, pads, spans })
    }

    /// Folds each window's elements, given by their positions in the input, in row-major order.
    fn fold<T: Copy>(&self, start: T, combine: impl Fn(T, usize) -> T) -> Result<Vec<T>> {
        let mut results = filled(&self.shape, start)?;
        let [plane, windows] = [self.x.shape(), &self.shape].map(|shape| shape[2..].iter().product::<usize>());
        for (index, results) in results.chunks_mut(windows.max(1)).enumerate() {
            for span in &self.spans {
                span.pairs().for_each(|(window, at)| results[window] = combine(results[window], index * plane + at));
            }
        }
        Ok(results)
    }

    /// For each window along an axis, how many taps fall inside the input, or inside the padded input.
    fn tap_counts(&self, axis: usize, include_pads: bool) -> Vec<usize> {
        let (before, after) = (self.pads[axis], self.pads[axis + self.window.rank()]);
        let end = before + self.x.shape()[axis + 2];
        let (low, high) = if include_pads { (0, end + after) } else { (before, end) };
        let taps_below = |limit: usize, index: usize| {
            let room = limit.saturating_sub(index * self.window.strides[axis]);
            room.div_ceil(self.window.dilations[axis]).min(self.window.kernel[axis])
        };
        (0..self.shape[axis + 2]).map(|index| taps_below(high, index) - taps_below(low, index)).collect()
    }
}

fn max_pool(call: &Call) -> Result<Vec<Tensor>> {
    let pool = Pool::of(call)?;
    let x = floats(pool.x)?;
    let best = pool.fold(None, |best: Option<usize>, at| {
        best.filter(|&best| !(x[at] > x[best] || x[best].is_nan())).or(Some(at))
    })?;
    let best: Vec<usize> =
        best.into_iter().collect::<Option<_>>().ok_or_else(|| unsupported!("a window holds nothing but padding"))?;
    let mut outputs = vec![from_floats(pool.x.dtype(), &pool.shape, best.iter().map(|&at| x[at]).collect())?];
    if call.outputs > 1 {
        let (sizes, column_major) = (&pool.x.shape()[2..], call.flag("storage_order")?);
        let index = |at| if column_major { with_axes_reversed(at, sizes) } else { at } as i64;
        outputs.push(Tensor::new(&pool.shape, best.into_iter().map(index).collect())?);
    }
    Ok(outputs)
}

/// The position that an element would have if each plane were stored column-major.
fn with_axes_reversed(mut position: usize, sizes: &[usize]) -> usize {
    let mut within = 0;
    for size in sizes.iter().rev() {
        within = within * size + position % size;
        position /= size;
    }
    position * sizes.iter().product::<usize>() + within
}

fn average_pool(call: &Call) -> Result<Vec<Tensor>> {
    let (pool, include_pads) = (Pool::of(call)?, call.flag("count_include_pad")?);
    let x = floats(pool.x)?;
    let mut sums = pool.fold(0.0, |sum, at| sum + x[at])?;
    if !sums.is_empty() {
        let counts = (0..pool.window.rank()).fold(vec![1], |outer, axis| {
            let own = pool.tap_counts(axis, include_pads);
            outer.iter().flat_map(|outer| own.iter().map(move |own| outer * own)).collect()
        });
        let is_dilated = pool.window.dilations.iter().any(|&dilation| dilation > 1);
        if include_pads && is_dilated && counts.first() != counts.last() {
            return Err(unsupported!("ONNX and ONNX Runtime count a dilated window's overhang differently"));
        }
        if counts.contains(&0) {
            return Err(unsupported!("a window holds nothing but padding"));
        }
        sums.iter_mut().zip(counts.iter().cycle()).for_each(|(sum, &count)| *sum /= count as f64);
    }
    Ok(vec![from_floats(pool.x.dtype(), &pool.shape, sums)?])
}

fn lp_pool(call: &Call) -> Result<Vec<Tensor>> {
    let (pool, p) = (Pool::of(call)?, positive_attribute(call, "p")? as f64);
    let powers: Vec<f64> = floats(pool.x)?.iter().map(|x| libm::pow(x.abs(), p)).collect();
    let norms = pool.fold(0.0, |sum, at| sum + powers[at])?.into_iter().map(|sum| libm::pow(sum, p.recip()));
    Ok(vec![from_floats(pool.x.dtype(), &pool.shape, norms.collect())?])
}

fn infer_global(call: &Call) -> Result<Vec<Fact>> {
    let mut output = call.input(0)?.without_content();
    output.shape.iter_mut().flatten().skip(2).for_each(|size| *size = Dim::ONE);
    Ok(vec![output])
}

fn global(call: &Call, combine: &dyn Fn(&[f64]) -> f64) -> Result<Vec<Tensor>> {
    let (x, (dtype, shape)) = (call.tensor(0)?, call.output_layout(0)?);
    let plane: usize = x.shape().iter().skip(2).product();
    ensure!(x.rank() >= 2 && plane > 0, "there is nothing to pool in shape {:?}", x.shape());
    Ok(vec![from_floats(dtype, &shape, floats(x)?.chunks(plane).map(combine).collect())?])
}

fn global_lp(call: &Call) -> Result<Vec<Tensor>> {
    let p = positive_attribute(call, "p")? as f64;
    global(call, &|plane| libm::pow(plane.iter().map(|x| libm::pow(x.abs(), p)).sum(), p.recip()))
}

fn infer_unpool(call: &Call) -> Result<Vec<Fact>> {
    let (x, window) = (call.input(0)?, Window::of_pool(call)?);
    if call.optional(2).is_some() {
        return Ok(vec![Fact::new(x.dtype, sizes_in(call, 2)?)]);
    }
    let mut shape = window.input_shape(call, x)?;
    for (axis, size) in shape[2..].iter_mut().enumerate() {
        let [stride, kernel, pads] = [window.strides[axis], window.kernel[axis], window.total_pad(axis)].map(Dim::from);
        *size = (&*size - 1) * stride + kernel - pads;
        ensure!(size.known_lt(&Dim::ZERO) != Some(true), "the padding is larger than the result");
    }
    Ok(vec![Fact::new(x.dtype, Some(shape))])
}

fn unpool(call: &Call) -> Result<Vec<Tensor>> {
    let (x, indices, (dtype, shape)) = (call.tensor(0)?, call.tensor(1)?, call.output_layout(0)?);
    ensure!(x.shape() == indices.shape(), "the values and their indices differ in shape");
    let mut y = filled(&shape, 0.0)?;
    for (value, index) in floats(x)?.into_iter().zip(indices.to_i64s()?) {
        let slot = usize::try_from(index).ok().and_then(|index| y.get_mut(index));
        *slot.ok_or_else(|| invalid!("index {index} is outside shape {shape:?}"))? = value;
    }
    Ok(vec![from_floats(dtype, &shape, y)?])
}
