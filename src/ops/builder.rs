//! Writing nodes without knowing which opset turned which attribute into an input.

use super::lookup;
use crate::ir::{Fragment, Operator, ValueId, ValueList};
use crate::tensor::{DType, Tensor};

/// Describes new nodes for a model of a given opset.
#[derive(Clone, Debug)]
pub struct Builder {
    pub(crate) fragment: Fragment,
    opset: i64,
}

impl Builder {
    /// Starts an empty fragment for this version of the default domain.
    pub(crate) fn new(opset: i64) -> Builder {
        Builder { fragment: Fragment::default(), opset }
    }

    /// The version of the default domain.
    pub fn opset(&self) -> i64 {
        self.opset
    }

    /// What has been described.
    pub(crate) fn finish(self) -> Fragment {
        self.fragment
    }

    /// A node with one output. An input is a value, or an `Option` of one where it may be omitted.
    pub fn node<V: Into<Option<ValueId>>>(
        &mut self,
        op: impl Into<Operator>,
        inputs: impl IntoIterator<Item = V>,
    ) -> ValueId {
        self.node_with_outputs(op, inputs, 1)[0]
    }

    /// A node with several outputs.
    pub fn node_with_outputs<V: Into<Option<ValueId>>>(
        &mut self,
        op: impl Into<Operator>,
        inputs: impl IntoIterator<Item = V>,
        count: usize,
    ) -> Vec<ValueId> {
        self.node_with_slots(op, inputs, &vec![true; count]).into_iter().flatten().collect()
    }

    /// A node that omits the outputs marked `false`.
    pub(crate) fn node_with_slots<V: Into<Option<ValueId>>>(
        &mut self,
        op: impl Into<Operator>,
        inputs: impl IntoIterator<Item = V>,
        wanted: &[bool],
    ) -> ValueList {
        let mut inputs: ValueList = inputs.into_iter().map(Into::into).collect();
        inputs.truncate(inputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1));
        self.fragment.node(op.into(), inputs, wanted)
    }

    /// A constant.
    pub fn constant(&mut self, tensor: Tensor) -> ValueId {
        self.fragment.constant(tensor)
    }

    /// A constant vector of int64.
    pub fn ints(&mut self, values: impl Into<Vec<i64>>) -> ValueId {
        self.constant(Tensor::vector(values))
    }

    /// Cast to a type.
    pub fn cast(&mut self, data: ValueId, to: DType) -> ValueId {
        self.node(Operator::new("Cast").with("to", i64::from(to.code())), [data])
    }

    /// Reshape to a constant target, in which 0 copies a size and -1 infers one.
    pub fn reshape(&mut self, data: ValueId, target: impl Into<Vec<i64>>) -> ValueId {
        let target = self.ints(target);
        self.node("Reshape", [data, target])
    }

    /// Reshape to a target in which 0 is a size, in any opset that has Expand.
    pub(crate) fn reshape_exactly(&mut self, data: ValueId, target: ValueId) -> ValueId {
        if self.opset >= 14 {
            return self.node(Operator::new("Reshape").with("allowzero", 1), [data, target]);
        }
        // A 0 can only copy a size, so the data first gets an empty axis wherever the target has one.
        let is_filled = self.cast(target, DType::Bool);
        let sizes = [self.cast(is_filled, DType::I64), self.ints([1])];
        let inputs = [self.reshape(data, [-1]), self.concat(sizes, 0)];
        let spread = self.node("Expand", inputs);
        self.node("Reshape", [spread, target])
    }

    /// Transpose by a permutation.
    pub fn transpose(&mut self, data: ValueId, perm: &[usize]) -> ValueId {
        self.node(Operator::new("Transpose").with("perm", perm), [data])
    }

    /// Concat along an axis.
    pub fn concat(&mut self, parts: impl IntoIterator<Item = ValueId>, axis: i64) -> ValueId {
        self.node(Operator::new("Concat").with("axis", axis), parts)
    }

    /// Squeeze of the given axes.
    pub fn squeeze(&mut self, data: ValueId, axes: impl Into<Vec<i64>>) -> ValueId {
        // Before opset 11, ONNX's shape inference misreads axes that are out of order.
        let mut axes = axes.into();
        axes.sort_unstable();
        self.with_list("Squeeze".into(), data, ("axes", axes), 1)[0]
    }

    /// Unsqueeze at the given axes of the result.
    pub fn unsqueeze(&mut self, data: ValueId, axes: impl Into<Vec<i64>>) -> ValueId {
        self.with_list("Unsqueeze".into(), data, ("axes", axes.into()), 1)[0]
    }

    /// Split into parts of the given sizes.
    pub fn split(&mut self, data: ValueId, axis: i64, sizes: impl Into<Vec<i64>>) -> Vec<ValueId> {
        let sizes = sizes.into();
        let count = sizes.len();
        self.with_list(Operator::new("Split").with("axis", axis), data, ("split", sizes), count)
    }

    /// A reduction, such as `ReduceMean`, over the given axes.
    pub fn reduce(&mut self, op: &str, data: ValueId, axes: impl Into<Vec<i64>>, keep_dims: bool) -> ValueId {
        self.with_list(Operator::new(op).with("keepdims", keep_dims), data, ("axes", axes.into()), 1)[0]
    }

    /// Slice with unit steps, given `[axis, start, end]` for each sliced axis.
    pub fn slice(&mut self, data: ValueId, ranges: &[[i64; 3]]) -> ValueId {
        let [axes, starts, ends] = [0, 1, 2].map(|part| ranges.iter().map(|range| range[part]).collect::<Vec<_>>());
        if self.opset < 10 {
            return self
                .node(Operator::new("Slice").with("starts", starts).with("ends", ends).with("axes", axes), [data]);
        }
        let inputs = [data, self.ints(starts), self.ints(ends), self.ints(axes)];
        self.node("Slice", inputs)
    }

    /// A node with a list of integers, which is an attribute until the operator gains an input for it.
    fn with_list(
        &mut self,
        op: Operator,
        data: ValueId,
        (name, list): (&str, Vec<i64>),
        outputs: usize,
    ) -> Vec<ValueId> {
        if lookup(&op, self.opset).is_some_and(|entry| entry.max_inputs == 1) {
            return self.node_with_outputs(op.with(name, list), [data], outputs);
        }
        let list = self.ints(list);
        self.node_with_outputs(op, [data, list], outputs)
    }
}
