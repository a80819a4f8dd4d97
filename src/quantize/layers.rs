//! Which nodes can compute in int8, and at what scales.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::scales::{Scales, scale_for};
use super::{Calibration, QuantizeOptions, QuantizedForm};
use crate::error::Result;
use crate::infer::Facts;
use crate::ir::{Model, NodeId, Use, ValueId};
use crate::ops::{self, Call, Op, Trait};
use crate::tensor::DType;

/// Whether an operator is a layer that can be quantized: a product of two factors, with perhaps a bias.
pub(super) fn is_layer(op: &Op) -> bool {
    op.standard && op.has(Trait::Bilinear) && op.max_inputs <= 3
}

/// The names of those operators.
pub(super) fn operators() -> Vec<&'static str> {
    let names: BTreeSet<&str> = ops::entries().filter(|op| is_layer(op)).map(|op| op.name).collect();
    names.into_iter().collect()
}

/// How one node is to be quantized.
#[derive(Clone, Debug)]
pub(super) struct Layer {
    pub(super) node: NodeId,
    /// The node's first inputs: two factors, then the bias if it becomes int32.
    pub(super) operands: Vec<(ValueId, Scales)>,
    pub(super) output: ValueId,
    /// Present if the output is rounded too.
    pub(super) output_scale: Option<f32>,
    /// The output of the Relu that alone reads `output`. Negative values need no room then.
    pub(super) rectified: Option<ValueId>,
}

/// Plans layers.
pub(super) struct Planner<'a> {
    pub(super) model: &'a Model,
    pub(super) facts: &'a Facts,
    pub(super) calibration: &'a Calibration,
    pub(super) options: &'a QuantizeOptions,
    /// See [`probabilities`].
    pub(super) probabilities: FxHashSet<ValueId>,
}

impl Planner<'_> {
    /// The plan for a [layer](is_layer), or the reason why it stays as it is.
    pub(super) fn layer(&self, node: NodeId) -> Result<Layer, String> {
        let model = self.model;
        if model[node].graph() != model.main() {
            return Err("it is inside a subgraph or function, where calibration does not see".into());
        }
        let (Some(left), Some(right), Some(output)) =
            (model[node].input(0), model[node].input(1), model[node].output(0))
        else {
            return Err("it lacks an input or its output".into());
        };
        let mut operands = vec![(left, self.factor(node, 0, left)?), (right, self.factor(node, 1, right)?)];
        let (rectified, mut output_scale) = (self.rectified(output), None);
        if self.options.form == QuantizedForm::Compact {
            let bias = self.integer_bias(node, &mut operands);
            operands.extend(bias);
            // An integer convolution writes int8, while an integer matrix product can write floats.
            if model[node].op().is("Conv") && !model[output].is_output() {
                output_scale = self.activation_scale(rectified.unwrap_or(output));
            }
        }
        Ok(Layer { node, operands, output, output_scale, rectified })
    }

    fn factor(&self, node: NodeId, slot: usize, value: ValueId) -> Result<Scales, String> {
        let (model, name) = (self.model, &self.model[value].name);
        if model[value].producer().is_some_and(|producer| model[producer].op().op_type == "DequantizeLinear") {
            return Err("it is quantized already".into());
        }
        if self.probabilities.contains(&value) {
            return Err("it reads a Softmax, whose small probabilities would round to zero".into());
        }
        if self.facts.get(value).dtype != Some(DType::F32) {
            return Err("it is not known to compute in float32".into());
        }
        match model[value].constant() {
            Some(weight) if weight.is_empty() || !weight.is_finite() => Err(format!("`{name}` is empty or not finite")),
            Some(weight) => {
                let call = self.facts.call(model, node).filter(|_| slot == 1);
                let axis = call.and_then(|call| channel_axis(&call, weight.rank()));
                Scales::of_weight(weight, axis).map_err(|error| error.to_string())
            }
            None if model[value].initializer().is_some() => {
                Err("a weight is sparse, or an input with a default; --freeze-initializers fixes those".into())
            }
            None if !self.calibration.has_seen(name) => Err(format!("calibration has not seen `{name}`")),
            None => (self.activation_scale(value).map(Scales::single))
                .ok_or_else(|| format!("calibration saw nothing but zeros in `{name}`")),
        }
    }

    fn activation_scale(&self, value: ValueId) -> Option<f32> {
        self.calibration.range(&self.model[value].name, self.options.method).map(scale_for)
    }

    /// A bias can join the integer sum if it has one element for each channel of a constant weight.
    fn integer_bias(&self, node: NodeId, factors: &mut [(ValueId, Scales)]) -> Option<(ValueId, Scales)> {
        let [(_, input), (_, weight)] = factors else { return None };
        let value = self.model[node].input(2)?;
        let bias = self.model[value].constant().filter(|bias| bias.dtype() == DType::F32 && bias.is_finite())?;
        let is_one = |name| matches!(self.model[node].op().attributes.float(name), Ok(None | Some(1.0)));
        if weight.axis.is_none() || bias.shape() != weight.shape() || !is_one("alpha") || !is_one("beta") {
            return None;
        }
        Some((value, weight.fit_bias(&bias.values().ok()?, input.values[0])))
    }

    fn rectified(&self, value: ValueId) -> Option<ValueId> {
        let &[Use::Node(reader, _)] = self.model[value].uses() else { return None };
        let reader = &self.model[reader];
        reader.output(0).filter(|_| reader.op().is("Relu") && reader.graph() == self.model.main())
    }
}

/// The results of each Softmax, also after they are masked, scaled, guarded against NaN or rearranged.
pub(super) fn probabilities(model: &Model, facts: &Facts) -> FxHashSet<ValueId> {
    let mut found = FxHashSet::default();
    for node in model.nodes(model.main()) {
        let Some(call) = facts.call(model, node) else { continue };
        let is_found = |slot| model[node].input(slot).is_some_and(|input| found.contains(&input));
        // Features that a Softmax weighs are features still, but a mask or a constant only adjusts it.
        let adjusts = |slot| {
            let producer = model[node].input(slot).and_then(|input| model[input].producer());
            producer.is_none_or(|producer| {
                ["Cast", "Where", "Unsqueeze", "Expand"].iter().any(|name| model[producer].op().is(name))
            })
        };
        let gives_them = match call.op.name {
            "Softmax" => true,
            "Exp" => {
                model[node].input(0).and_then(|x| model[x].producer()).is_some_and(|of| model[of].op().is("LogSoftmax"))
            }
            "Mul" | "Add" => (is_found(0) && (is_found(1) || adjusts(1))) || (is_found(1) && adjusts(0)),
            "Div" => is_found(0),
            _ => {
                let carries =
                    call.op.has_any(&[Trait::Converts, Trait::Selects]) || call.op.moves(0) || call.op.moves(1);
                carries && (0..call.inputs.len()).any(is_found)
            }
        };
        if gives_them {
            let is_float = |&&result: &&ValueId| facts.get(result).dtype.is_some_and(DType::is_float);
            found.extend(model[node].outputs().iter().flatten().filter(is_float));
        }
    }
    found
}

/// The axis of a layer's second input that runs over the output's channels, if one axis does.
fn channel_axis(call: &Call, rank: usize) -> Option<usize> {
    let axis = match call.op.name {
        "Conv" => 0,
        "ConvTranspose" if call.int("group").ok()? == 1 => 1,
        "Gemm" => usize::from(call.int("transB").ok()? == 0),
        "MatMul" if rank == 2 => 1,
        _ => return None,
    };
    (axis < rank).then_some(axis)
}
