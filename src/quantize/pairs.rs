//! Putting QuantizeLinear and DequantizeLinear around layers.
//!
//! ```text
//! compact:    y = DQ(Q(Conv(DQ(Q(x)), DQ(int8 w), DQ(int32 b))))
//! TensorRT:   y = Conv(DQ(Q(x)), DQ(Q(w)), b)
//! ```

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::QuantizedForm;
use super::layers::Layer;
use super::rounding::round_weight;
use super::scales::Scales;
use crate::error::Result;
use crate::ir::{Model, NodeId, Operator, Use, ValueId, ValueList};
use crate::tensor::Tensor;

const BIAS_SLOT: u32 = 2;

/// Edits a model, layer by layer in the order of its nodes.
pub(super) struct Pairs<'a> {
    model: &'a mut Model,
    form: QuantizedForm,
    /// The rounded forms of each value so far, for its other readers to share.
    rounded: FxHashMap<ValueId, Vec<(Scales, ValueId)>>,
}

impl<'a> Pairs<'a> {
    pub(super) fn new(model: &'a mut Model, form: QuantizedForm) -> Pairs<'a> {
        Pairs { model, form, rounded: FxHashMap::default() }
    }

    /// Quantizes a layer in place.
    pub(super) fn surround(&mut self, layer: &Layer) -> Result<()> {
        self.round_operands(layer, layer.node)?;
        let Some(scales) = layer.output_scale.map(Scales::single) else { return Ok(()) };
        let readers = self.model[layer.output].uses().to_vec();
        let rounded = self.pair(layer.output, &scales, self.model.next_node(layer.node))?;
        readers.into_iter().for_each(|reader| self.model.redirect(reader, rounded));
        self.rounded.entry(layer.output).or_default().push((scales, rounded));
        Ok(())
    }

    /// Adds a quantized copy of a layer that reads the same float inputs, and returns the copy's result.
    pub(super) fn twin(&mut self, layer: &Layer) -> Result<ValueId> {
        let (original, name) = (self.model[layer.node].clone(), format!("{}_twin", self.model[layer.output].name));
        let (twin, mut result) = self.add(original.op().clone(), original.inputs().into(), name.clone(), None);
        self.round_operands(layer, twin)?;
        if let Some(scale) = layer.output_scale {
            result = self.pair(result, &Scales::single(scale), None)?;
        }
        if layer.rectified.is_some() {
            (_, result) = self.add("Relu".into(), smallvec![Some(result)], name, None);
        }
        Ok(result)
    }

    fn round_operands(&mut self, layer: &Layer, node: NodeId) -> Result<()> {
        for (slot, (value, scales)) in (0..).zip(&layer.operands) {
            let rounded = match self.form {
                QuantizedForm::TensorRt => self.pair(*value, scales, Some(node))?,
                QuantizedForm::Compact if slot == BIAS_SLOT => self.store_bias(*value, scales, node)?,
                QuantizedForm::Compact => self.shared(*value, scales, node)?,
            };
            self.model.redirect(Use::Node(node, slot), rounded);
        }
        Ok(())
    }

    fn shared(&mut self, value: ValueId, scales: &Scales, before: NodeId) -> Result<ValueId> {
        if let Some(&(_, rounded)) = self.rounded.get(&value).into_iter().flatten().find(|(other, _)| other == scales) {
            return Ok(rounded);
        }
        let rounded = match self.model[value].constant() {
            Some(weight) => self.store(value, round_weight(weight, scales)?, scales, int8_zeros(scales)?, before)?,
            None => self.pair(value, scales, Some(before))?,
        };
        self.rounded.entry(value).or_default().push((scales.clone(), rounded));
        Ok(rounded)
    }

    fn store_bias(&mut self, value: ValueId, scales: &Scales, before: NodeId) -> Result<ValueId> {
        let Some(bias) = self.model[value].constant() else { return Ok(value) };
        let integers = Tensor::vector(Vec::from_iter(scales.divide(bias)?.iter().map(|steps| steps.round() as i32)));
        self.store(value, integers, scales, Tensor::vector(vec![0_i32; scales.values.len()]), before)
    }

    /// Stores a constant as integers, and returns their DequantizeLinear.
    fn store(
        &mut self,
        real: ValueId,
        integers: Tensor,
        scales: &Scales,
        zeros: Tensor,
        before: NodeId,
    ) -> Result<ValueId> {
        let [scale, zero] = self.parameters(real, scales, zeros)?;
        let inputs = smallvec![Some(self.constant(real, "quantized", integers)), Some(scale), Some(zero)];
        Ok(self.add(operator("DequantizeLinear", scales), inputs, self.name(real, "dequantized"), Some(before)).1)
    }

    fn pair(&mut self, real: ValueId, scales: &Scales, before: Option<NodeId>) -> Result<ValueId> {
        let [scale, zero] = self.parameters(real, scales, int8_zeros(scales)?)?;
        let mut value = real;
        for (op_type, suffix) in [("QuantizeLinear", "quantized"), ("DequantizeLinear", "dequantized")] {
            let inputs = smallvec![Some(value), Some(scale), Some(zero)];
            (_, value) = self.add(operator(op_type, scales), inputs, self.name(real, suffix), before);
        }
        Ok(value)
    }

    fn parameters(&mut self, real: ValueId, scales: &Scales, zeros: Tensor) -> Result<[ValueId; 2]> {
        let scale = Tensor::new(&scales.shape(), scales.values.clone())?;
        Ok([self.constant(real, "scale", scale), self.constant(real, "zero_point", zeros)])
    }

    fn constant(&mut self, real: ValueId, suffix: &str, tensor: Tensor) -> ValueId {
        self.model.add_constant(self.model.main(), self.name(real, suffix), tensor)
    }

    fn name(&self, real: ValueId, suffix: &str) -> String {
        format!("{}_{suffix}", self.model[real].name)
    }

    /// Adds a node before another, or else at the end.
    fn add(&mut self, op: Operator, inputs: ValueList, name: String, before: Option<NodeId>) -> (NodeId, ValueId) {
        let main = self.model.main();
        let output = self.model.add_value(main, name.clone());
        let node = match before {
            Some(before) => self.model.insert_node(before, op, inputs, smallvec![Some(output)]),
            None => self.model.append_node(main, op, inputs, smallvec![Some(output)]),
        };
        self.model[node].name = name;
        (node, output)
    }
}

fn operator(op_type: &str, scales: &Scales) -> Operator {
    match scales.axis {
        Some(axis) => Operator::new(op_type).with("axis", axis as i64),
        None => Operator::new(op_type),
    }
}

fn int8_zeros(scales: &Scales) -> Result<Tensor> {
    Tensor::new(&scales.shape(), vec![0_i8; scales.values.len()])
}
