//! ```text
//! y = Div(MatMul(a, Transpose<perm = [0, 2, 1]>(b)), 8)
//!   =>   y = com.microsoft.FusedMatMul<transB = 1, alpha = 0.125>(a, b)
//! ```
//!
//! The kernel reads transposed operands where they lie, and scales as it goes. It can swap the last two axes,
//! and take the rows from the first axis (`transBatchA`, `transBatchB`) if both operands have the same rank.
//! A number that scales an operand or the result becomes `alpha`.
//!
//! ONNX Runtime has kernels for float and double. `alpha` is a float, so a double's scale must be one too.

use super::check_not_quantized;
use crate::ops::{FusedMatMul, MatMulLayout};
use crate::passes::scaling::scaled_operand;
use crate::passes::transposes::transposed;
use crate::rewrite::{Answer, Match, Node, OrMiss, Pass, Rule, Value, matching, require};
use crate::tensor::DType;

pub const PASS: Pass = Pass::rounding(
    "fused-matmul",
    "Fuses Transposes and scales around MatMul into FusedMatMul",
    &[Rule::on(&["MatMul", FUSED], absorb_operands), Rule::on(&["Mul", "Div"], absorb_scale)],
)
.for_onnx_runtime();

const FUSED: &str = "com.microsoft.FusedMatMul";

fn absorb_operands(matmul: Node) -> Answer {
    let (mut operands, mut view) = (matmul.operands::<2>()?, FusedMatMul::of(&matmul.call()?)?);
    let same_rank = operands[0].fact().rank().is_some() && operands[0].fact().rank() == operands[1].fact().rank();
    let (mut factor, before) = (1.0, operands);
    for (operand, layout) in operands.iter_mut().zip(&mut view.layouts) {
        if let Ok((x, scale)) = scaled_operand(*operand)
            && operand.sole_reader().is_some()
        {
            (*operand, factor) = (x, factor * scale);
        } else if let Ok((x, merged)) = stored_layout(*operand, *layout)
            && (same_rank || !merged.rows_first)
        {
            (*operand, *layout) = (x, merged);
        }
    }
    matching!(operands != before);
    let misreads = view.layouts[0].transposed && operands[1].fact().rank() < Some(2);
    require!(
        !misreads,
        "{} may be a vector, which the fused kernel multiplies wrongly by a transposed matrix",
        operands[1]
    );
    rewrite(matmul, matmul, operands, view, factor)
}

/// The input of the Transpose that makes `operand`, and how the kernel must read it to see the same matrices.
fn stored_layout(operand: Value, layout: MatMulLayout) -> Match<(Value, MatMulLayout)> {
    let (x, perm) = transposed(operand)?;
    matching!(perm.len() >= 2);
    let wanted = perm.then(&layout.permutation(perm.len()).into());
    let merged = MatMulLayout::ALL.into_iter().find(|layout| layout.permutation(perm.len()) == *wanted);
    Ok((x, merged.or_miss()?))
}

fn absorb_scale(scale: Node) -> Answer {
    let (product, factor) = scaled_operand(scale.output()?)?;
    let matmul = product.made_by("MatMul").or_else(|_| product.made_by(FUSED))?;
    rewrite(scale, matmul, matmul.operands()?, FusedMatMul::of(&matmul.call()?)?, factor)
}

fn rewrite(root: Node, matmul: Node, operands: [Value; 2], mut view: FusedMatMul, factor: f64) -> Answer {
    let (dtype, alpha) = (matmul.output()?.dtype()?, f64::from(view.alpha) * factor);
    require!(matches!(dtype, DType::F32 | DType::F64), "FusedMatMul has no kernel for {dtype}");
    view.alpha = alpha as f32;
    require!(view.alpha.is_normal(), "a scale of {alpha} is out of the kernel's range");
    require!(dtype == DType::F32 || f64::from(view.alpha) == alpha, "`alpha` is too coarse for a scale of {alpha}");
    check_not_quantized(matmul)?;

    let mut patch = root.patch();
    let result = patch.absorb([matmul]).node(view.operator(), operands);
    patch.finish(result)
}
