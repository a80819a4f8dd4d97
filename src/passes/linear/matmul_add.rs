//! ```text
//! y = Add(MatMul(a, b), c)   =>   y = Gemm(a, b, c)
//! ```
//!
//! Gemm adds `c` while the product is still in registers. Neither `b` nor `c` need be constant.
//!
//! Gemm takes matrices only, and `c` must broadcast to the product, never the other way. For other ranks,
//! ONNX Runtime wraps a Gemm in two Reshapes when the shapes are static; that adds a node, so we do not.

use super::check_runs_as_gemm;
use crate::passes::guards::check_no_broadcast;
use crate::rewrite::{Answer, Node, Pass, Rule, require};

pub const PASS: Pass =
    Pass::rounding("matmul-add", "Fuses MatMul and a following Add into Gemm", &[Rule::on(&["Add", "Sum"], fuse)]);

fn fuse(add: Node) -> Answer {
    add.either(|product, bias| {
        let matmul = product.made_by("MatMul")?;
        let [a, b] = matmul.operands()?;
        for operand in [a, b] {
            require!(operand.rank()? == 2, "Gemm takes matrices, and {operand} has rank {}", operand.rank()?);
        }
        check_runs_as_gemm(matmul)?;
        check_no_broadcast(product, bias)?;
        product.private_to(add)?;

        let mut patch = add.patch();
        let gemm = patch.absorb([matmul]).node("Gemm", [a, b, bias]);
        patch.finish(gemm)
    })
}
