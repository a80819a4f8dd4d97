//! Weights that are stored as int8 with a scale for each channel, and the layers that only unpack them.
//!
//! ```text
//! a lookup:        y = Cast(Gather(w, ids)) * Gather(scales, ids)
//! a float layer:   y = Conv(x, Cast(w) * scales)
//! ```
//!
//! A runtime folds the Cast and the Mul of a whole weight when it loads the model. It would keep a DequantizeLinear.

use std::sync::Arc;

use super::Writer;
use crate::error::Result;
use crate::ir::{Operator, Use, ValueId};
use crate::quantize::layers::Layer;
use crate::quantize::rounding::Codes;
use crate::quantize::unit::{Format, Unit};
use crate::tensor::{DType, Tensor};

impl Writer<'_> {
    pub(super) fn lookup(&mut self, unit: &Unit, layer: &Layer) -> Result<()> {
        let (codes, ids) = (&unit.codes[0], self.input(layer.node, 1)?);
        let (found, mut rows);
        if let Format::Blocks { .. } = unit.format {
            found = self.block_lookup(codes, ids)?;
            rows = found;
        } else {
            let table = self.integers(unit, codes, &[codes.channels(), codes.depth], codes.depth)?;
            let scales =
                self.shared(codes, "row_scales", |codes| Tensor::new(&[codes.channels(), 1], codes.scales.clone()))?;
            found = self.node("Gather", [table, ids]);
            let factors = [self.cast_to_float(found), self.node("Gather", [scales, ids])];
            rows = self.node("Mul", factors);
        }
        if let Some(by) = &unit.multipliers {
            rows = self.multiply(rows, by);
        }
        self.replace(layer.node, rows, found)
    }

    pub(super) fn stored_layer(&mut self, unit: &Unit, layer: &Layer) -> Result<()> {
        for (weight, codes) in layer.weights.iter().zip(&unit.codes) {
            let integers = self.integers(unit, codes, &weight.shape, weight.inner())?;
            let size = |(axis, &size): (usize, &usize)| if weight.axes.contains(&axis) { size } else { 1 };
            let shape: Vec<usize> = weight.shape.iter().enumerate().map(size).collect();
            let scales = self.shared(codes, "scales", |codes| Tensor::new(&shape, codes.scales.clone()))?;
            let factors = [self.cast_to_float(integers), scales];
            let unpacked = self.node("Mul", factors);
            self.redirect(Use::Node(layer.node, weight.slot), unpacked);
        }
        Ok(())
    }

    /// A weight's integers in this shape, where `inner` neighbours share a channel. A table is stored only by rows.
    pub(super) fn integers(
        &mut self,
        unit: &Unit,
        codes: &Arc<Codes>,
        shape: &[usize],
        inner: usize,
    ) -> Result<ValueId> {
        if !unit.has_table() {
            return self
                .shared(codes, "quantized", |codes| Tensor::new(shape, laid_out(&codes.values, codes.depth, inner)));
        }
        let by_rows = |codes: &Codes| Tensor::new(&[codes.channels(), codes.depth], codes.values.clone());
        let table = self.shared(codes, "quantized", by_rows)?;
        Ok(if inner == codes.depth { table } else { self.node("Transpose", [table]) })
    }

    pub(super) fn cast_to_float(&mut self, value: ValueId) -> ValueId {
        self.node(Operator::new("Cast").with("to", i64::from(DType::F32.code())), [value])
    }
}

/// Rearranges rows of this depth as `[outer, rows, inner]`.
pub(super) fn laid_out<T: Copy>(rows: &[T], depth: usize, inner: usize) -> Vec<T> {
    let (count, mut values) = (rows.len() / depth, rows.to_vec());
    for (row, source) in rows.chunks(depth).enumerate().filter(|_| inner < depth) {
        for outer in 0..depth / inner {
            (0..inner).for_each(|at| values[(outer * count + row) * inner + at] = source[outer * inner + at]);
        }
    }
    values
}
