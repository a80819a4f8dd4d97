//! Operators that select, join and rearrange elements, or reduce axes.

use graphwright::tensor::DType;

use crate::generate::graph::{Graph, Value};
use crate::generate::size::{Shape, Size, broadcast, count};

/// What a Slice takes from one axis.
#[derive(Clone, Copy)]
pub struct Cut {
    pub axis: usize,
    pub start: i64,
    pub end: i64,
    pub step: i64,
}

impl Cut {
    pub fn new(axis: usize, start: i64, end: i64) -> Cut {
        Cut { axis, start, end, step: 1 }
    }

    pub fn length(self, size: i64) -> i64 {
        let [start, end] = [self.start, self.end].map(|bound| if bound < 0 { bound + size } else { bound });
        let span = match self.step {
            _ if size == 0 => 0,
            1.. => end.clamp(0, size) - start.clamp(0, size),
            _ => start.clamp(0, size - 1) - end.clamp(-1, size - 1),
        };
        (span.max(0) + self.step.abs() - 1) / self.step.abs()
    }
}

impl Graph {
    /// An axis, counted from either end where the opset allows it.
    pub fn axis(&self, axis: usize, rank: usize) -> i64 {
        axis as i64 - if self.opset >= 11 && self.percent(40) { rank as i64 } else { 0 }
    }

    pub fn axes(&self, axes: &[usize], rank: usize) -> Vec<i64> {
        axes.iter().map(|&axis| self.axis(axis, rank)).collect()
    }

    /// Any axis of `x`.
    pub fn axis_of(&self, x: Value) -> Option<usize> {
        self.any(0..x.rank())
    }

    pub fn transpose(&self, x: Value, perm: &[usize]) -> Value {
        self.require(perm.len() == x.rank());
        let shape: Vec<Size> = perm.iter().filter_map(|&axis| x.shape.get(axis).copied()).collect();
        let is_omitted = perm.is_empty() || (perm.iter().rev().is_sorted() && self.coin());
        self.op("Transpose", &[x]).with_if(!is_omitted, "perm", perm).gives(&shape)
    }

    pub fn unsqueeze(&self, x: Value, axes: &[usize]) -> Value {
        let (rank, mut old) = (x.rank() + axes.len(), x.shape.iter().copied());
        let shape: Vec<Size> =
            (0..rank).filter_map(|axis| if axes.contains(&axis) { Some(Size::ONE) } else { old.next() }).collect();
        self.op("Unsqueeze", &[x]).list(13, "axes", &self.axes(axes, rank)).gives(&shape)
    }

    pub fn squeeze(&self, x: Value, axes: &[usize]) -> Value {
        let shape: Vec<Size> = (0..x.rank()).filter(|axis| !axes.contains(axis)).map(|axis| x.shape[axis]).collect();
        let node = self.op("Squeeze", &[x]);
        let takes_all = shape.iter().all(|size| !size.0.contains(&1)) && self.percent(30);
        if takes_all { node } else { node.list(13, "axes", &self.axes(axes, x.rank())) }.gives(&shape)
    }

    pub fn flatten(&self, x: Value, axis: usize) -> Value {
        let spelled = if axis < x.rank() { self.axis(axis, x.rank()) } else { axis as i64 };
        self.op("Flatten", &[x]).unless("axis", spelled, 1).gives(&[count(&x.shape[..axis]), count(&x.shape[axis..])])
    }

    /// The target mixes numbers, 0, -1 and sizes that are measured at run time.
    pub fn reshape(&self, x: Value, to: &[Size]) -> Value {
        self.require(count(&x.shape) == count(to));
        let allows_zero = self.opset >= 14 && self.percent(if x.is_filled() { 12 } else { 50 });
        let copies = |axis: usize| !allows_zero && x.shape.get(axis) == Some(&to[axis]);
        let may_infer = |axis: &usize| (0..to.len()).all(|other| other == *axis || to[other].least() > 0);
        let unknown = (0..to.len()).filter(|&axis| to[axis].fixed().is_none() && !copies(axis));
        let inferred = self.any(unknown).or(self.any(0..to.len()).filter(|_| self.coin()));
        let inferred = inferred.filter(|axis| may_infer(axis) && self.percent(70));
        let entry = |(axis, &size): (usize, &Size)| {
            if inferred == Some(axis) {
                return Size::from(-1);
            }
            self.require(size.least() > 0 || allows_zero || copies(axis));
            if copies(axis) && self.coin() { Size::from(0) } else { size }
        };
        let target = self.sizes(&to.iter().enumerate().map(entry).collect::<Vec<_>>());
        self.op("Reshape", &[x, target]).since(14, "allowzero", i64::from(allows_zero), 0).gives(to)
    }

    pub fn expand(&self, x: Value, to: &[Size]) -> Value {
        let shape = broadcast(&x.shape, to);
        self.require(shape.is_some());
        self.op("Expand", &[x, self.sizes(to)]).gives(&shape.unwrap_or_default())
    }

    pub fn concat(&self, parts: &[Value], axis: usize) -> Value {
        let first = parts[0];
        let fits = |part: &Value| part.rank() > axis && part.shape.with(axis, 0) == first.shape.with(axis, 0);
        if !parts.iter().all(fits) {
            self.require(false);
            return first;
        }
        let total = parts.iter().fold(Size::from(0), |total, part| total + part.shape[axis]);
        self.op("Concat", parts).with("axis", self.axis(axis, first.rank())).gives(&first.shape.with(axis, total))
    }

    pub fn split(&self, x: Value, axis: usize, lengths: &[i64]) -> Vec<Value> {
        let node = self.op("Split", &[x]).unless("axis", self.axis(axis, x.rank()), 0);
        let is_even = lengths[0] > 0 && lengths.iter().all(|&length| length == lengths[0]);
        let node = match is_even && self.coin() {
            true => node.with_if(self.opset >= 18, "num_outputs", lengths.len()),
            false => node.list(13, "split", lengths),
        };
        let shapes: Vec<Shape> = lengths.iter().map(|&length| x.shape.with(axis, length)).collect();
        node.outputs(&shapes.iter().map(|shape| (x.dtype, &**shape)).collect::<Vec<_>>())
    }

    pub fn slice(&self, x: Value, cuts: &[Cut]) -> Value {
        let shape =
            cuts.iter().fold(x.shape, |shape, cut| shape.with(cut.axis, shape[cut.axis].map(|size| cut.length(size))));
        let part = |part: &dyn Fn(&Cut) -> i64| cuts.iter().map(part).collect::<Vec<i64>>();
        let (starts, ends, steps) = (part(&|cut| cut.start), part(&|cut| cut.end), part(&|cut| cut.step));
        let axes = part(&|cut| self.axis(cut.axis, x.rank()));
        let has_axes = !cuts.iter().map(|cut| cut.axis).eq(0..cuts.len()) || self.coin();
        let has_steps = steps.iter().any(|&step| step != 1);
        if self.opset < 10 {
            self.require(!has_steps);
            return self
                .op("Slice", &[x])
                .with("starts", starts)
                .with("ends", ends)
                .with_if(has_axes, "axes", axes)
                .gives(&shape);
        }
        let is_narrow = self.percent(10);
        let list = |is_given: bool, numbers: &[i64]| match is_given {
            false => Value::ABSENT,
            true if is_narrow => self.vector(
                DType::I32,
                &numbers.iter().map(|&n| n.clamp(i32::MIN.into(), i32::MAX.into()) as f64).collect::<Vec<_>>(),
            ),
            true => self.ints(numbers),
        };
        let inputs =
            [x, list(true, &starts), list(true, &ends), list(has_axes, &axes), list(has_steps || self.coin(), &steps)];
        self.op("Slice", &inputs).gives(&shape)
    }

    pub fn gather(&self, x: Value, axis: usize, indices: Value) -> Value {
        let shape = [&x.shape[..axis], &indices.shape, &x.shape[axis + 1..]].concat();
        self.op("Gather", &[x, indices]).unless("axis", self.axis(axis, x.rank()), 0).gives(&shape)
    }

    /// `amounts` holds what is added before and after each axis.
    pub fn pad(&self, x: Value, amounts: &[[i64; 2]], mode: &str, fill: f64) -> Value {
        let shape: Vec<Size> =
            x.shape.iter().zip(amounts).map(|(&size, [before, after])| size + (before + after)).collect();
        let padded: Vec<usize> = self.shuffled((0..x.rank()).filter(|&axis| amounts[axis] != [0, 0]));
        let has_axes = self.opset >= 18 && !padded.is_empty() && self.percent(40);
        let axes = if has_axes { padded } else { (0..x.rank()).collect() };
        let pads: Vec<i64> =
            [0, 1].iter().flat_map(|&side| axes.iter().map(move |&axis| amounts[axis][side])).collect();
        let node = if self.opset < 11 {
            self.op("Pad", &[x]).with("pads", pads).unless("value", fill, 0.0)
        } else {
            let fill = self.optional(if fill == 0.0 { 40 } else { 100 }, || self.scalar(x.dtype, fill));
            let axes = has_axes.then(|| self.ints(&self.axes(&axes, x.rank())));
            self.op("Pad", &[x, self.ints(&pads), fill].into_iter().chain(axes).collect::<Vec<_>>())
        };
        node.unless("mode", mode, "constant").gives(&shape)
    }

    pub fn reduce(&self, op: &str, x: Value, axes: &[usize], keeps: bool) -> Value {
        let size = |axis: usize| if axes.contains(&axis) { keeps.then_some(Size::ONE) } else { Some(x.shape[axis]) };
        let (node, inputs_since) = (self.op(op, &[x]), if op == "ReduceSum" { 13 } else { 18 });
        let node = match axes.len() {
            all if all == x.rank() && (all == 0 || self.coin()) => node,
            0 => node.since(inputs_since, "noop_with_empty_axes", 1, 0),
            _ => node.list(inputs_since, "axes", &self.axes(axes, x.rank())),
        };
        node.unless("keepdims", i64::from(keeps), 1).gives(&(0..x.rank()).filter_map(size).collect::<Vec<_>>())
    }
}
