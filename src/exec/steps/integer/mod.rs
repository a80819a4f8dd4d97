//! Products and convolutions of quantized values, in the Q/DQ form and in the form of integer operators.
//!
//! A rule for the Q/DQ form looks through each DequantizeLinear to the levels behind it. The step that was lowered for
//! that node is dropped later, unless something else reads its result.

mod blocks;
mod conv;
mod epilogue;
mod operands;
mod product;

pub(super) use operands::{Parameters, Quantized, divides_in_float, fixed_dequantizer, fixed_quantizer};
pub(super) use product::packed as packed_levels;

use super::elementwise::without_gaps;
use super::*;
use graphwright_kernels::Quantization;

pub(super) const RULES: Rules = &[
    ("DynamicQuantizeLinear", dynamic_quantize),
    ("MatMulInteger", product::integer),
    ("QLinearMatMul", product::requantized),
    ("com.microsoft.MatMulIntegerToFloat", product::to_float),
    ("com.microsoft.DynamicQuantizeMatMul", product::dynamic),
    ("MatMul", product::dequantized),
    ("Gemm", product::dequantized),
    ("com.microsoft.FusedMatMul", product::dequantized),
    ("com.microsoft.FusedGemm", product::dequantized),
    ("com.microsoft.MatMulNBits", blocks::packed),
    ("MatMul", blocks::dequantized),
    ("com.microsoft.GatherBlockQuantized", blocks::gather),
    ("ConvInteger", conv::integer),
    ("QLinearConv", conv::requantized),
    ("Conv", conv::dequantized),
    ("com.microsoft.FusedConv", conv::dequantized),
    ("MaxPool", conv::max_pool),
];

/// A sum of more products of two levels could overflow, which a graph that sums floats does not.
const MAX_DEPTH: usize = i32::MAX as usize / (255 * 255);

fn dynamic_quantize<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let (x, layout) = without_gaps(lowering, task.input(0)?.float()?);
    let layouts = [(DType::U8, layout), (DType::F32, Layout::dense(&[])), (DType::U8, Layout::dense(&[]))];
    let results = layouts.map(|(dtype, layout)| lowering.allocate(dtype, layout));
    let mut step = Step::new("quantize");
    let (x, [levels, scale, zero]) = (step.read(&x), results.each_ref().map(|result| step.write(result)));
    lowering.emit(step, move |io| {
        let (x, levels) = (io.read_all::<f32>(&x), io.write(levels));
        let quantization = Quantization::covering(x, io.workspace.isa());
        in_parallel(io.workspace, levels, 1, 1, |start, levels, workspace| {
            quantization.quantize(&x[start..], levels, workspace.isa())
        });
        (io.write(scale)[0], io.write(zero)[0]) = (quantization.scale, quantization.zero as u8);
        Ok(())
    });
    for (position, operand) in results.into_iter().enumerate() {
        task.output(position).into_iter().for_each(|output| lowering.define(output, operand.clone()));
    }
    Some(())
}
