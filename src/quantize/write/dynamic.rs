//! Dynamic int8, in the pattern that ONNX Runtime fuses into one kernel.
//!
//! ```text
//! q, scale, zero = DynamicQuantizeLinear(x)
//! y = Cast(MatMulInteger(q, w, zero)) * (scale * scales)
//! ```
//!
//! That operator finds one scale for all of `x`. For a scale in each row, the rows are divided by their largest
//! magnitudes first, and the rows of `y` are multiplied by them.

use super::Writer;
use super::stored::laid_out;
use crate::error::Result;
use crate::ir::{Operator, ValueId, ValueList};
use crate::quantize::layers::Layer;
use crate::quantize::unit::Unit;
use crate::tensor::Tensor;

/// The inputs of an LSTM, after which DynamicQuantizeLSTM takes its scales and zero points.
const LSTM_INPUTS: usize = 8;

/// The first opset in which ReduceMax takes its axes as an input.
const AXES_AS_INPUT: i64 = 18;

/// A layer's input, quantized.
#[derive(Clone, Copy)]
pub(super) struct Input {
    integers: ValueId,
    scale: ValueId,
    zero: ValueId,
    row_scales: Option<ValueId>,
}

impl Writer<'_> {
    pub(super) fn dynamic_product(&mut self, unit: &Unit, layer: &Layer, per_row: bool) -> Result<()> {
        let (codes, key) = (&unit.codes[0], (self.place.0, self.input(layer.node, 0)?, per_row));
        let input = self.dynamic.get(&key).copied().unwrap_or_else(|| self.dynamic_input(key.1, per_row));
        self.dynamic.insert(key, input);
        let weight = self.integers(unit, codes, &[codes.depth, codes.channels()], 1)?;
        let scales = self.shared(codes, "scales", |codes| Ok(Tensor::vector(codes.scales.clone())))?;

        let sums = self.node("MatMulInteger", [input.integers, weight, input.zero]);
        let factors = [self.cast_to_float(sums), self.node("Mul", [input.scale, scales])];
        let product = self.node("Mul", factors);
        let product = input.row_scales.map_or(product, |rows| self.node("Mul", [product, rows]));
        self.replace_product(layer.node, product, sums)
    }

    fn dynamic_input(&mut self, x: ValueId, per_row: bool) -> Input {
        let row_scales = per_row.then(|| self.row_magnitudes(x));
        let x = row_scales.map_or(x, |rows| self.node("Div", [x, rows]));
        let outputs = ["input_quantized", "input_scale", "input_zero_point"].map(|role| self.value(role));
        self.add(
            "DynamicQuantizeLinear".into(),
            [Some(x)].into_iter().collect(),
            outputs.into_iter().map(Some).collect(),
        );
        let [integers, scale, zero] = outputs;
        Input { integers, scale, zero, row_scales }
    }

    /// The largest magnitude in each row, kept above zero.
    fn row_magnitudes(&mut self, x: ValueId) -> ValueId {
        let magnitudes = self.node("Abs", [x]);
        let largest = if self.model.opset() >= AXES_AS_INPUT {
            let axes = self.constant("axes", Tensor::vector([-1_i64]));
            self.node("ReduceMax", [magnitudes, axes])
        } else {
            self.node(Operator::new("ReduceMax").with("axes", vec![-1_i64]), [magnitudes])
        };
        let least = self.constant("least_scale", Tensor::scalar(1e-30_f32));
        self.node("Max", [largest, least])
    }

    /// DynamicQuantizeLSTM takes each direction's weights transposed.
    pub(super) fn dynamic_lstm(&mut self, unit: &Unit, layer: &Layer) -> Result<()> {
        let lstm = self.model[layer.node].clone();
        let mut inputs: ValueList = (0..LSTM_INPUTS).map(|slot| lstm.input(slot)).collect();
        for (weight, codes) in layer.weights.iter().zip(&unit.codes) {
            let (directions, gates, depth) = (weight.shape[0], weight.shape[1], codes.depth);
            let transposed = || codes.values.chunks(gates * depth).flat_map(|rows| laid_out(rows, depth, 1)).collect();
            let integers =
                self.shared(codes, "quantized", |_| Tensor::new(&[directions, depth, gates], transposed()))?;
            let scales =
                self.shared(codes, "scales", |codes| Tensor::new(&[directions, gates], codes.scales.clone()))?;
            let zeros =
                self.shared(codes, "zero_points", |codes| Tensor::new(&[directions, gates], codes.zeros.clone()))?;
            inputs[weight.slot as usize] = Some(integers);
            inputs.extend([Some(scales), Some(zeros)]);
        }
        let mut op = Operator::new("com.microsoft.DynamicQuantizeLSTM");
        op.attributes = lstm.op().attributes.clone();
        op.attributes.remove("layout");
        self.go_after(layer.node);
        self.remove(layer.node);
        let node = self.add(op, inputs, lstm.outputs().into());
        self.model[node].name = lstm.name;
        Ok(())
    }
}
