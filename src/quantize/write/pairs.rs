//! Putting QuantizeLinear and DequantizeLinear around the layers of static quantization.
//!
//! ```text
//! compact:    y = DQ(Q(Conv(DQ(Q(x)), DQ(int8 w), DQ(int32 b))))
//! TensorRT:   y = Conv(DQ(Q(x)), DQ(Q(w)), b)
//! ```

use super::Writer;
use super::stored::laid_out;
use crate::error::{Result, invalid};
use crate::ir::{NodeId, Operator, Use, ValueId};
use crate::quantize::QuantizedForm;
use crate::quantize::extent::Extent;
use crate::quantize::layers::Layer;
use crate::quantize::ranges::Grid;
use crate::quantize::rounding::Codes;
use crate::quantize::unit::{LARGEST_BIAS, Unit};
use crate::tensor::Tensor;

/// A tensor on its grid.
#[derive(Clone, Copy)]
pub(super) struct Rounded {
    pub integers: ValueId,
    pub real: ValueId,
    pub grid: Grid,
}

impl Writer<'_> {
    pub(super) fn static_layer(&mut self, unit: &Unit, layer: &Layer) -> Result<()> {
        let input = self.round_operand(layer.node, 0, unit.smoothed)?;
        let ([weight], [codes]) = (&layer.weights[..], &unit.codes[..]) else {
            return self.round_operand(layer.node, 1, None).map(drop);
        };
        let scales = self.shared(codes, "scales", |codes| Ok(Tensor::vector(codes.scales.clone())))?;
        let zeros = self.shared(codes, "zero_points", |codes| Ok(Tensor::vector(codes.zeros.clone())))?;
        let along = |op_type| Operator::new(op_type).with("axis", weight.axes.start as i64);
        let integers = if self.plan.recipe.form == QuantizedForm::TensorRt {
            // These are on the grid, so that the QuantizeLinear finds the integers that were chosen.
            let floats =
                |codes: &Codes| Tensor::new(&weight.shape, laid_out(&real(codes), codes.depth, weight.inner()));
            let floats = self.shared(codes, "weight", floats)?;
            self.node(along("QuantizeLinear"), [floats, scales, zeros])
        } else {
            self.integers(unit, codes, &weight.shape, weight.inner())?
        };
        let real = self.node(along("DequantizeLinear"), [integers, scales, zeros]);
        self.redirect(Use::Node(layer.node, 1), real);
        self.round_bias(layer, codes, input.grid.scale)
    }

    /// A layer's own bias joins the integer sum, if it fits.
    fn round_bias(&mut self, layer: &Layer, codes: &Codes, input_scale: f32) -> Result<()> {
        let slot = Use::Node(layer.node, 2);
        let own = layer.bias(&self.model).filter(|&(reader, _)| reader == slot && !self.plan.recipe.is_for_tensorrt());
        let Some((_, bias)) = own else { return Ok(()) };
        let scales: Vec<f32> = codes.scales.iter().map(|scale| scale * input_scale).collect();
        let steps: Vec<f32> = bias.values::<f32>()?.iter().zip(&scales).map(|(bias, scale)| bias / scale).collect();
        if steps.iter().all(|steps| steps.abs() <= 2.0 * LARGEST_BIAS) {
            let integers: Vec<i32> = steps.iter().map(|steps| steps.round() as i32).collect();
            let operands = [
                self.constant("bias_quantized", Tensor::vector(integers)),
                self.constant("bias_scales", Tensor::vector(scales)),
                self.constant("bias_zero_points", Tensor::vector(vec![0_i32; steps.len()])),
            ];
            let real = self.node(Operator::new("DequantizeLinear").with("axis", 0_i64), operands);
            self.redirect(slot, real);
        }
        Ok(())
    }

    /// Makes a node read an operand on a grid: the one that it is on, or else the given one, or else its own.
    pub(super) fn round_operand(&mut self, node: NodeId, slot: usize, grid: Option<Grid>) -> Result<Rounded> {
        let value = self.input(node, slot)?;
        let rounded = match (self.rounded.get(&value), self.model[value].constant()) {
            (Some(&rounded), _) => rounded,
            (None, Some(constant)) => self.round_constant(value, &constant.clone())?,
            (None, None) => {
                let original = self.origins.get(&value).copied().unwrap_or(value);
                let grid = grid.map_or_else(|| self.plan.ranges.grid(original), Ok).map_err(|why| invalid!("{why}"))?;
                self.pair(value, grid)
            }
        };
        if self.plan.recipe.form != QuantizedForm::TensorRt {
            self.rounded.insert(value, rounded);
        }
        self.redirect(Use::Node(node, slot as u32), rounded.real);
        Ok(rounded)
    }

    /// A constant with one scale. It is unsigned like the activations, so that no product with it saturates.
    fn round_constant(&mut self, value: ValueId, constant: &Tensor) -> Result<Rounded> {
        let values = constant.values::<f32>()?;
        let grid = Grid::over(Extent::of(&values, &[]).whole(), self.plan.recipe.is_for_tensorrt());
        let Some(zero) = grid.zero else { return Ok(self.pair(value, grid)) };
        let integers = values.iter().map(|value| ((value / grid.scale).round() + f32::from(zero)) as u8);
        let integers = self.constant("operand", Tensor::new(constant.shape(), integers.collect())?);
        Ok(self.dequantize(integers, grid))
    }

    pub(super) fn pair(&mut self, value: ValueId, grid: Grid) -> Rounded {
        let [scale, zero] = self.parameters(grid);
        let integers = self.node("QuantizeLinear", [value, scale, zero]);
        Rounded { integers, real: self.node("DequantizeLinear", [integers, scale, zero]), grid }
    }

    pub(super) fn dequantize(&mut self, integers: ValueId, grid: Grid) -> Rounded {
        let [scale, zero] = self.parameters(grid);
        Rounded { integers, real: self.node("DequantizeLinear", [integers, scale, zero]), grid }
    }

    fn parameters(&mut self, grid: Grid) -> [ValueId; 2] {
        let zero = grid.zero.map_or(Tensor::scalar(0_i8), Tensor::scalar);
        [self.constant("scale", Tensor::scalar(grid.scale)), self.constant("zero_point", zero)]
    }
}

fn real(codes: &Codes) -> Vec<f32> {
    let rows = codes.values.chunks(codes.depth).zip(&codes.scales);
    rows.flat_map(|(row, scale)| row.iter().map(move |&value| f32::from(value) * scale)).collect()
}
