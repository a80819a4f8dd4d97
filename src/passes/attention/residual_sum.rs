//! ```text
//! y = LayerNormalization(Add(x, skip), g, b)   =>   y = LayerNormalization(Sum(x, skip), g, b)
//! ```
//!
//! Sum of two operands is Add. The spelling matters to ONNX Runtime's CPU provider alone: once it can see that the
//! operands of an Add have one shape, it fuses them into `SkipLayerNormalization`. On wide
//! rows that kernel takes about three times as long as the two nodes. It does not look for a Sum.
//!
//! This fires only where that fusion would: the operands have the same three axes, and only the normalization,
//! which may still be spelled out, reads the sum. Narrow rows are left to [`skip_norm`](super::skip_norm), and so
//! are all rows if this pass is skipped. Several runtimes lack Sum, so the pass waits for level `extended`.

use crate::rewrite::{Answer, Node, Pass, Rule, matching};
use crate::target::Pitfall;
use crate::tensor::DType;

pub const PASS: Pass = Pass::exact(
    "residual-sum",
    "Writes the residual Add before a LayerNormalization as Sum, which ONNX Runtime does not fuse into a slower kernel",
    &[Rule::on(&["Add"], respell)],
);

/// The widest rows on which the fused kernel keeps up with Add and LayerNormalization.
const NARROW: i64 = 16;

fn respell(add: Node) -> Answer {
    let ([x, skip], sum) = (add.operands()?, add.output()?);
    let is_read_by = |name| sum.readers().any(|reader| reader.is(name));
    let is_normalized = match sum.readers().take(3).count() {
        1 => is_read_by("LayerNormalization"),
        2 => is_read_by("ReduceMean") && is_read_by("Sub"),
        _ => false,
    };
    matching!(is_normalized && !sum.is_output() && sum.fact().rank() == Some(3) && x.has_shape_of(skip));
    matching!(matches!(sum.fact().dtype, Some(DType::F32 | DType::F16)));
    matching!(sum.shape()?[2].as_int().is_none_or(|width| width > NARROW));
    matching!(add.settings().harm_of(Pitfall::ResidualAdd).is_some());

    let mut patch = add.patch();
    let result = patch.node("Sum", [x, skip]);
    patch.finish(result)
}
