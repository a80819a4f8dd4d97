//! Where a motif gets its operands: earlier values, or new ones of random shapes.

use std::ops::RangeInclusive;

use graphwright::tensor::{DType, Tensor};

use super::graph::{Graph, Value};
use super::size::{Size, count, is_fixed};

const SPECIALS: [f64; 5] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 0.0];
pub const EVERYDAY_TYPES: [DType; 8] =
    [DType::F32, DType::F16, DType::F64, DType::I32, DType::I64, DType::I8, DType::U8, DType::Bool];

fn lengths(shape: &[Size], run: usize) -> Vec<usize> {
    shape.iter().map(|size| size.0[run].max(0) as usize).collect()
}

/// A tensor for one run, with `element(i)` at position `i`.
pub fn filled(dtype: DType, shape: &[Size], run: usize, element: impl Fn(usize) -> f64) -> Tensor {
    let lengths = lengths(shape, run);
    let elements: Vec<f64> = (0..lengths.iter().product()).map(element).collect();
    Tensor::from_f64s(dtype, &lengths, &elements).expect("an everyday type")
}

/// Shapes and types.
impl Graph {
    /// One of the graph's dynamic sizes, or else a small number.
    pub fn size(&self) -> Size {
        match self.any(self.symbols.iter().copied()) {
            Some(symbol) if self.percent(40) => symbol,
            _ if self.range(1..=300) == 1 => 0.into(),
            _ => self.pick(&[1, 2, 2, 3, 3, 4, 4, 6]).into(),
        }
    }

    /// As [`Graph::size`], but never 0.
    pub fn extent(&self) -> Size {
        self.size().map(|length| length.max(1))
    }

    pub fn shape(&self, ranks: RangeInclusive<usize>) -> Vec<Size> {
        let mut shape: Vec<Size> = (0..self.range(ranks)).map(|_| self.size()).collect();
        while count(&shape).most() > 200 {
            let axis = self.range(0..=shape.len() - 1);
            shape[axis] = Size::ONE;
        }
        shape
    }

    /// A shape that broadcasts with `shape`, and now and then enlarges it.
    pub fn partner_shape(&self, shape: &[Size]) -> Vec<Size> {
        let vary = |&size: &Size| match self.range(0..=19) {
            0 | 1 if size == Size::ONE => self.extent(),
            0 => Size([1, size.0[1]]),
            1..=5 => Size::ONE,
            _ => size,
        };
        let skipped = if self.coin() { 0 } else { self.range(0..=shape.len()) };
        let leading = (skipped == 0 && self.miss()).then(|| self.pick(&[1, 1, 2]).into());
        leading.into_iter().chain(shape[skipped..].iter().map(vary)).collect()
    }

    /// As [`Graph::partner_shape`], for a constant.
    pub fn fixed_partner_shape(&self, shape: &[Size]) -> Vec<Size> {
        self.partner_shape(shape).iter().map(|size| size.fixed().unwrap_or(1).into()).collect()
    }

    /// Mostly the graph's float type, or else any that `op` takes.
    pub fn dtype_for(&self, op: &str) -> DType {
        let others = EVERYDAY_TYPES.into_iter().filter(|&dtype| self.runs(op, dtype));
        if self.percent(70) && self.runs(op, self.float) { self.float } else { self.any(others).unwrap_or(self.float) }
    }
}

/// Data.
impl Graph {
    /// A small number. Those on the grid give ties and exact halves.
    pub fn element(&self, dtype: DType, on_grid: bool, specials: u32) -> f64 {
        match dtype {
            DType::Bool => self.range(0..=1).into(),
            DType::U8 => self.range(0..=5).into(),
            _ if dtype.is_integer() => self.range(-4..=4).into(),
            _ if self.has_specials && self.percent(specials) => self.pick(&SPECIALS),
            _ if on_grid => f64::from(self.range(-8..=8)) / 4.0,
            _ => self.range(-2.0..=2.0),
        }
    }

    /// An input with these tensors in the two runs.
    pub fn fed(&self, tensors: [Tensor; 2]) -> Value {
        self.fed_as(tensors, |value| self.declare(value))
    }

    /// As [`Graph::fed`], with the declaration that `declare` writes.
    pub fn fed_as(&self, tensors: [Tensor; 2], declare: impl FnOnce(Value) -> String) -> Value {
        let sizes = tensors[0].shape().iter().zip(tensors[1].shape()).map(|(&a, &b)| Size([a as i64, b as i64]));
        let value = self.global(tensors[0].dtype(), &sizes.collect::<Vec<_>>());
        let declaration = declare(value);
        let mut state = self.state.borrow_mut();
        state.inputs.push(declaration);
        for (feed, tensor) in state.feeds.iter_mut().zip(tensors) {
            feed.insert(value.to_string(), tensor);
        }
        value
    }

    /// An input whose elements `element` draws, which is not offered to other motifs.
    pub fn input_of(&self, dtype: DType, shape: &[Size], element: impl Fn() -> f64) -> Value {
        self.fed([0, 1].map(|run| filled(dtype, shape, run, |_| element())))
    }

    pub fn input(&self, dtype: DType, shape: &[Size]) -> Value {
        let on_grid = self.percent(30);
        self.offer(self.input_of(dtype, shape, || self.element(dtype, on_grid, 8)))
    }

    /// New data. Some of it is constant, so that every motif is also folded.
    pub fn fresh(&self, dtype: DType, shape: &[Size]) -> Value {
        if is_fixed(shape) && self.percent(12) { self.weights(dtype, shape) } else { self.input(dtype, shape) }
    }

    /// An earlier value that `fits`, or else new data of this shape.
    pub fn data_or(&self, dtype: DType, shape: &[Size], fits: impl Fn(&Value) -> bool) -> Value {
        let found = self.find(|value| value.dtype == dtype && fits(value));
        found.filter(|_| self.percent(85)).unwrap_or_else(|| self.fresh(dtype, shape))
    }

    pub fn data(&self, dtype: DType, ranks: RangeInclusive<usize>) -> Value {
        self.data_or(dtype, &self.shape(ranks.clone()), |value| ranks.contains(&value.rank()))
    }

    /// Data of the graph's float type.
    pub fn floats(&self, ranks: RangeInclusive<usize>) -> Value {
        self.data(self.float, ranks)
    }

    /// Data of any type that `op` takes.
    pub fn data_for(&self, op: &str, ranks: RangeInclusive<usize>) -> Value {
        self.data(self.dtype_for(op), ranks)
    }

    /// Data that has elements in both runs.
    pub fn filled_data(&self, dtype: DType, ranks: RangeInclusive<usize>) -> Value {
        let shape: Vec<Size> = self.shape(ranks.clone()).iter().map(|size| size.map(|length| length.max(1))).collect();
        self.data_or(dtype, &shape, |value| value.is_filled() && ranks.contains(&value.rank()))
    }

    /// Data that no rounding went into.
    pub fn exact_data(&self, dtype: DType, ranks: RangeInclusive<usize>) -> Value {
        self.data_or(dtype, &self.shape(ranks.clone()), |value| value.exact && ranks.contains(&value.rank()))
    }

    /// Data of this very shape.
    pub fn shaped(&self, dtype: DType, shape: &[Size]) -> Value {
        if self.coin() { self.fresh(dtype, shape) } else { self.data_or(dtype, shape, |value| *value.shape == *shape) }
    }

    /// A second operand for an elementwise operator on `x`.
    pub fn partner(&self, x: Value) -> Value {
        match self.range(0..=19) {
            0 => x,
            1..=7 => self.weights(x.dtype, &self.fixed_partner_shape(&x.shape)),
            _ => self.shaped(x.dtype, &self.partner_shape(&x.shape)),
        }
    }

    /// Numbers that are safe to divide by.
    pub fn positive(&self, dtype: DType, shape: &[Size]) -> Value {
        let element = || if dtype.is_float() { self.range(0.5..=2.0) } else { self.range(1..=3).into() };
        self.drawn(dtype, shape, element)
    }

    /// Positions along an axis of this size, which count from either end where the opset allows it.
    pub fn indices(&self, dtype: DType, shape: &[Size], size: Size) -> Value {
        self.require(size.least() > 0);
        let length = size.least().max(1);
        let first = if self.opset >= 11 && self.coin() { -length } else { 0 };
        self.drawn(dtype, shape, || self.range(first..=length - 1) as f64)
    }

    /// Mostly a constant if the shape allows it, and else an input.
    pub fn drawn(&self, dtype: DType, shape: &[Size], element: impl Fn() -> f64) -> Value {
        match is_fixed(shape) && self.percent(85) {
            true => self.constant(filled(dtype, shape, 0, |_| element())),
            false => self.input_of(dtype, shape, element),
        }
    }
}
