//! Weights with a scale for each block along the depth.
//!
//! ```text
//! for ONNX Runtime:    y = MatMulNBits(x, w, scales, zeros)
//!   a tied table:      e = GatherBlockQuantized(Reshape(w), ids, scales, zeros)
//! in standard ONNX:    y = MatMul(x, DequantizeLinear<block_size>(w, scales, zeros))
//! ```

use std::sync::Arc;

use super::Writer;
use super::stored::laid_out;
use crate::error::Result;
use crate::ir::{Operator, ValueId};
use crate::quantize::layers::Layer;
use crate::quantize::rounding::Codes;
use crate::quantize::unit::Unit;
use crate::tensor::{DType, Tensor};

/// Lets MatMulNBits round each block of its input to int8, and so multiply in integers.
const INT8_ACCURACY: i64 = 4;

impl Writer<'_> {
    pub(super) fn block_product(&mut self, unit: &Unit, layer: &Layer) -> Result<()> {
        let (codes, x) = (&unit.codes[0], self.input(layer.node, 0)?);
        let product = if self.plan.recipe.has_block_operators() {
            let op = block_operator("com.microsoft.MatMulNBits", codes).with("accuracy_level", INT8_ACCURACY);
            let op = op.with("K", codes.depth as i64).with("N", codes.channels() as i64);
            let operands = self.packed_operands(codes)?;
            self.node(op, [x].into_iter().chain(operands))
        } else {
            let op =
                Operator::new("DequantizeLinear").with("axis", 0_i64).with("block_size", codes.lattice.group as i64);
            let operands = self.standard_operands(codes)?;
            let weight = self.node(op, operands);
            self.node("MatMul", [x, weight])
        };
        self.replace_product(layer.node, product, product)
    }

    pub(super) fn block_lookup(&mut self, codes: &Arc<Codes>, ids: ValueId) -> Result<ValueId> {
        let mut operands = self.packed_operands(codes)?;
        let rows = self.constant("rows", Tensor::vector([codes.channels() as i64, -1]));
        operands[0] = self.node("Reshape", [operands[0], rows]);
        operands.insert(1, ids);
        let op = block_operator("com.microsoft.GatherBlockQuantized", codes);
        Ok(self.node(op.with("gather_axis", 0_i64).with("quantize_axis", 1_i64), operands))
    }

    /// The integers, scales and zero points by channel. Each channel is padded to whole blocks and whole bytes.
    fn packed_operands(&mut self, codes: &Arc<Codes>) -> Result<Vec<ValueId>> {
        let (channels, groups, lattice) = (codes.channels(), codes.groups(), codes.lattice);
        let rows = |values: &[i8], length: usize, bytes: usize| {
            let mut packed = Vec::with_capacity(channels * bytes);
            for (row, values) in values.chunks(length).enumerate() {
                pack(values, lattice.bits, true, &mut packed);
                packed.resize((row + 1) * bytes, 0);
            }
            packed
        };
        let block = lattice.group * lattice.bits as usize / 8;
        let integers = |of: &Codes| Tensor::new(&[channels, groups, block], rows(&of.values, of.depth, groups * block));
        let mut operands = vec![
            self.shared(codes, "quantized", integers)?,
            self.shared(codes, "scales", |codes| Tensor::new(&[channels, groups], codes.scales.clone()))?,
        ];
        if lattice.has_zeros {
            let bytes = groups.div_ceil(2);
            let zeros = |codes: &Codes| Tensor::new(&[channels, bytes], rows(&codes.zeros, groups, bytes));
            operands.push(self.shared(codes, "zero_points", zeros)?);
        }
        Ok(operands)
    }

    /// The same with the depth as the first axis, as MatMul has it.
    fn standard_operands(&mut self, codes: &Arc<Codes>) -> Result<Vec<ValueId>> {
        let (channels, groups, lattice) = (codes.channels(), codes.groups(), codes.lattice);
        let dtype = match (lattice.bits, lattice.has_zeros) {
            (8, _) => DType::I8,
            (_, true) => DType::U4,
            (_, false) => DType::I4,
        };
        let columns = |values: &[i8], length: usize| {
            let mut packed = Vec::new();
            pack(&laid_out(values, length, 1), lattice.bits, lattice.has_zeros, &mut packed);
            Tensor::from_bytes(dtype, &[length, channels], packed.into())
        };
        let mut operands = vec![
            self.shared(codes, "quantized", |codes| columns(&codes.values, codes.depth))?,
            self.shared(codes, "scales", |codes| Tensor::new(&[groups, channels], laid_out(&codes.scales, groups, 1)))?,
        ];
        if lattice.has_zeros {
            operands.push(self.shared(codes, "zero_points", |codes| columns(&codes.zeros, groups))?);
        }
        Ok(operands)
    }
}

fn block_operator(name: &str, codes: &Codes) -> Operator {
    Operator::new(name).with("bits", i64::from(codes.lattice.bits)).with("block_size", codes.lattice.group as i64)
}

/// Appends signed values as bytes, the first of two in the low half. Unsigned ones count from the least value.
fn pack(values: &[i8], bits: u32, is_unsigned: bool, bytes: &mut Vec<u8>) {
    let offset = u8::from(is_unsigned) << (bits - 1);
    let code = |value: &i8| value.cast_unsigned().wrapping_add(offset);
    if bits == 8 {
        bytes.extend(values.iter().map(code));
    } else {
        bytes.extend(values.chunks(2).map(|pair| (code(&pair[0]) & 15) | (pair.get(1).map_or(0, code) << 4)));
    }
}
