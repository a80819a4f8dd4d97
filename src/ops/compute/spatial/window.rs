//! The geometry of a window that slides over the spatial axes.

use crate::ops::compute::support::*;

/// How a window's padding is chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AutoPad {
    /// The node lists it.
    NotSet,
    /// There is none.
    Valid,
    /// As much as gives one output per stride; an odd element goes at the end.
    SameUpper,
    /// As much as gives one output per stride; an odd element goes at the beginning.
    SameLower,
}

/// The window of a convolution or a pool, with one entry per spatial axis in each list.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Window {
    /// The number of taps.
    pub kernel: Vec<usize>,
    /// The distance between windows.
    pub strides: Vec<usize>,
    /// The distance between taps.
    pub dilations: Vec<usize>,
    /// The padding before each axis, and then after each. All zeros unless `auto_pad` is `NotSet`.
    pub pads: Vec<usize>,
    /// How the padding is chosen.
    pub auto_pad: AutoPad,
    /// Whether a pool's last window may reach beyond the padding.
    pub ceil_mode: bool,
}

/// Neighbouring windows whose tap number `tap` falls inside the input, at positions one stride apart.
#[derive(Clone, Copy)]
pub(in crate::ops::compute) struct Span {
    pub tap: usize,
    /// The first window's position in an output plane.
    pub output: usize,
    /// Its tap's position in an input plane.
    pub input: usize,
    pub step: usize,
    pub len: usize,
}

impl Span {
    /// The position of each window and of its tap.
    pub fn pairs(self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.len).map(move |i| (self.output + i, self.input + i * self.step))
    }
}

/// A list of sizes that are at least `least`, which is also the default. The upper limit keeps products from overflowing.
pub(super) fn size_list(call: &Call, name: &str, len: usize, least: usize) -> Result<Vec<usize>> {
    let Some(values) = call.attributes.ints(name)?.filter(|values| !values.is_empty()) else {
        return Ok(vec![least; len]);
    };
    ensure!(values.len() == len, "attribute `{name}` needs {len} values, but has {}", values.len());
    let in_range = values.iter().all(|value| (least as i64..=i32::MAX.into()).contains(value));
    ensure!(in_range, "attribute `{name}` has a value out of range: {values:?}");
    Ok(values.iter().map(|&value| value as usize).collect())
}

/// The `kernel_shape` attribute.
pub(super) fn declared_kernel(call: &Call) -> Result<Option<Vec<usize>>> {
    let declared = call.attributes.ints("kernel_shape")?.filter(|kernel| !kernel.is_empty());
    declared.map(|kernel| size_list(call, "kernel_shape", kernel.len(), 1)).transpose()
}

impl Window {
    /// The window of `MaxPool`, `AveragePool` or `LpPool`.
    pub fn of_pool(call: &Call) -> Result<Window> {
        Window::new(call, declared_kernel(call)?.ok_or_else(|| invalid!("attribute `kernel_shape` is missing"))?)
    }

    /// Reads everything but the kernel from the attributes.
    pub(in crate::ops) fn new(call: &Call, kernel: Vec<usize>) -> Result<Window> {
        let rank = kernel.len();
        let in_range = kernel.iter().all(|taps| (1..=i32::MAX as usize).contains(taps));
        ensure!(rank > 0 && in_range, "{kernel:?} is not the shape of a kernel");
        let auto_pad = match call.attributes.string("auto_pad")? {
            None | Some("" | "NOTSET") => AutoPad::NotSet,
            Some("VALID") => AutoPad::Valid,
            Some("SAME_UPPER") => AutoPad::SameUpper,
            Some("SAME_LOWER") => AutoPad::SameLower,
            Some(other) => return Err(invalid!("`{other}` is not a kind of padding")),
        };
        Ok(Window {
            kernel,
            strides: size_list(call, "strides", rank, 1)?,
            dilations: size_list(call, "dilations", rank, 1)?,
            pads: if auto_pad == AutoPad::NotSet { size_list(call, "pads", 2 * rank, 0)? } else { vec![0; 2 * rank] },
            auto_pad,
            ceil_mode: call.attributes.int("ceil_mode")?.is_some_and(|mode| mode != 0),
        })
    }

    /// The number of spatial axes.
    pub fn rank(&self) -> usize {
        self.kernel.len()
    }

    /// How many elements the window reaches across.
    pub fn extent(&self, axis: usize) -> usize {
        (self.kernel[axis] - 1) * self.dilations[axis] + 1
    }

    pub(super) fn keeps_size(&self) -> bool {
        matches!(self.auto_pad, AutoPad::SameUpper | AutoPad::SameLower)
    }

    pub(super) fn total_pad(&self, axis: usize) -> usize {
        self.pads[axis] + self.pads[axis + self.rank()]
    }

    /// How many windows fit along an axis. `None` where ONNX and ONNX Runtime disagree, or not even one fits.
    pub fn output_size(&self, axis: usize, input: &Dim) -> Option<Dim> {
        let stride = Dim::from(self.strides[axis]);
        if self.keeps_size() {
            return Some(input.ceil_div(&stride));
        }
        let room = input + Dim::from(self.total_pad(axis)) - Dim::from(self.extent(axis));
        let whole = room.floor_div(&stride) + 1;
        if !self.ceil_mode {
            return (room.known_lt(&Dim::ZERO) != Some(true)).then_some(whole);
        }
        // A window that would start in the padding at the end is dropped.
        let started = (room.ceil_div(&stride) + 1).min_with(&(input + Dim::from(self.pads[axis])).ceil_div(&stride));
        let disputed = self.auto_pad == AutoPad::Valid && started != whole;
        (!disputed && started.known_le(&Dim::ZERO) != Some(true)).then_some(started)
    }

    /// How many outputs a pool has along an axis. Unlike a convolution, it does not fail on an input that is shorter
    /// than its window: runtimes round the shortfall toward zero, and so may still give one output.
    pub(super) fn pooled_size(&self, call: &Call, axis: usize, input: &Dim) -> Option<Dim> {
        let fitting = self.output_size(axis, input)?;
        let room = input + Dim::from(self.total_pad(axis)) - Dim::from(self.extent(axis));
        let (stride, limits) = (self.strides[axis], call.limits());
        if self.keeps_size() || self.ceil_mode || stride == 1 || limits.is_at_least(&room, 0) {
            return Some(fitting);
        }
        let overhanging = room.ceil_div(&stride.into()) + 1;
        Some(fitting.max_with(&if limits.is_positive(&overhanging) {
            Dim::ONE
        } else {
            overhanging.min_with(&Dim::ONE)
        }))
    }

    /// Whether `ceil_mode` may add a window that starts beyond the input. Runtimes drop it, but until opset 22 ONNX's
    /// shape inference counts it.
    pub fn may_drop_last(&self, input: &Fact) -> bool {
        self.drops_last_or(input, true)
    }

    /// Whether it does so along an axis of fixed size.
    pub(crate) fn drops_last(&self, input: &Fact) -> bool {
        self.drops_last_or(input, false)
    }

    fn drops_last_or(&self, input: &Fact, where_open: bool) -> bool {
        let drops = |axis: usize| {
            let (stride, extent) = (self.strides[axis], self.extent(axis));
            let size = input.shape.as_ref().and_then(|shape| shape.get(2 + axis)?.as_usize());
            let starts_beyond = |size: usize| {
                let last = (size + self.total_pad(axis)).saturating_sub(extent).next_multiple_of(stride);
                last >= size + self.pads[axis]
            };
            self.pads[self.rank() + axis] + stride > extent && size.map_or(where_open, starts_beyond)
        };
        self.ceil_mode && !self.keeps_size() && (0..self.rank()).any(drops)
    }

    /// A stride beyond the window can leave elements over, which `SAME_UPPER` and `SAME_LOWER` pad by less than nothing.
    pub(crate) fn may_pad_negatively(&self, sizes: Option<&[Dim]>) -> bool {
        let may_leave_some = |axis: usize| {
            let (size, stride) = (sizes.and_then(|sizes| sizes.get(axis)?.as_usize()), self.strides[axis]);
            size.map_or(stride, |size| size.saturating_sub(1) % stride + 1) > self.extent(axis)
        };
        self.keeps_size() && (0..self.rank()).any(may_leave_some)
    }

    /// The padding for these spatial sizes, laid out like `pads`. It is not that of a transposed convolution.
    pub fn pads_for(&self, input: &[usize]) -> Result<Vec<usize>> {
        ensure!(input.len() == self.rank(), "a window of {} axes does not fit sizes {input:?}", self.rank());
        let mut pads = self.pads.clone();
        for (axis, &size) in input.iter().enumerate().filter(|_| self.keeps_size()) {
            let reach = size.saturating_sub(1) / self.strides[axis] * self.strides[axis] + self.extent(axis);
            if reach + 1 < size {
                return Err(unsupported!("the padding would be negative, where runtimes differ"));
            }
            let total = reach.saturating_sub(size);
            pads[axis] = if self.auto_pad == AutoPad::SameUpper { total / 2 } else { total.div_ceil(2) };
            pads[axis + self.rank()] = total - pads[axis];
        }
        Ok(pads)
    }

    /// The shape of a convolution's result.
    pub(super) fn output_shape(&self, call: &Call, input: &Fact, channels: Dim) -> Result<Dims> {
        let mut shape = self.input_shape(call, input)?;
        shape[1] = channels;
        for (axis, size) in shape[2..].iter_mut().enumerate() {
            *size = self.output_size(axis, size).unwrap_or_else(|| call.fresh());
        }
        Ok(shape)
    }

    /// The input's sizes, which are fresh symbols if its shape is unknown.
    pub(super) fn input_shape(&self, call: &Call, input: &Fact) -> Result<Dims> {
        let rank = self.rank() + 2;
        let shape = input.shape.clone().unwrap_or_else(|| (0..rank).map(|_| call.fresh()).collect());
        ensure!(shape.len() == rank, "its window needs an input of {rank} axes, not {}", shape.len());
        Ok(shape)
    }

    /// Every meeting of a tap and an input element, tap by tap. Only the pads before each axis matter.
    pub(super) fn spans(&self, input: &[usize], output: &[usize], pads: &[usize]) -> Result<Vec<Span>> {
        let last = self.rank() - 1;
        let mut spans = room_for(&[&self.kernel[..], &output[..last]].concat())?;
        let (input_strides, output_strides) = (strides_of(input), strides_of(output));
        let (step, kernel_strides) = (self.strides[last], strides_of(&self.kernel));
        for_each_index(if output.contains(&0) { output } else { &self.kernel }, |tap| {
            let reach = |axis: usize| tap[axis] * self.dilations[axis];
            let first = pads[last].saturating_sub(reach(last)).div_ceil(step);
            let end = (input[last] + pads[last]).saturating_sub(reach(last)).div_ceil(step).min(output[last]);
            if first >= end {
                return;
            }
            for_each_index(&output[..last], |row| {
                let row_start = (0..last).try_fold(0, |start, axis| {
                    let position = (row[axis] * self.strides[axis] + reach(axis)).checked_sub(pads[axis])?;
                    (position < input[axis]).then(|| start + position * input_strides[axis])
                });
                spans.extend(row_start.map(|row_start| Span {
                    tap: offset_of(tap, &kernel_strides),
                    output: offset_of(row, &output_strides) + first,
                    input: row_start + first * step + reach(last) - pads[last],
                    step,
                    len: end - first,
                }));
            });
        });
        Ok(spans)
    }
}
