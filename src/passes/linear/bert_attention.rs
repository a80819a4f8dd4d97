//! The one spelling of attention that ONNX Runtime fuses by itself, and that passes must leave intact.
//!
//! ```text
//! q = Transpose(Reshape(Add(MatMul(x, w), bias)))      x also feeds a residual Add
//! m = Mul(Sub(1, Cast(Unsqueeze(Unsqueeze(mask)))), large)
//! s = Add(Div(MatMul(q, k), root), m)                  before opset 13, with operands in this order
//! ```
//!
//! On long sequences its fused kernel beats what is left after folding the scale and merging the projections.

use crate::rewrite::{Match, Node, matching, require};

/// From this opset on, ONNX Runtime no longer recognizes the pattern.
const FIRST_UNFUSED_OPSET: i64 = 13;

/// From a query or key projection, this many sole readers lead to the masked scores.
const LONGEST_PATH: usize = 6;

/// Declines if `node` is a step on the way to such scores, from the queries, the keys or the mask.
pub fn keep_bert_attention(node: Node) -> Match<()> {
    if node.opset() >= FIRST_UNFUSED_OPSET {
        return Ok(());
    }
    // The mask has one reader in each layer, and any of them will do.
    let path = std::iter::successors(Some(node), |step| step.output_at(0)?.readers().next());
    let is_fused = path.skip(1).take(LONGEST_PATH).any(|step| masked_scores(step).is_ok());
    require!(!is_fused, "ONNX Runtime fuses this attention as it is written");
    Ok(())
}

fn masked_scores(add: Node) -> Match<()> {
    matching!(add.is("Add"));
    let [scores, mask] = add.operands()?;
    let queries = scores.made_by("Div")?.input(0)?.made_by("MatMul")?.input(0)?;
    let biased = queries.made_by("Transpose")?.input(0)?.made_by("Reshape")?.input(0)?;
    let x = biased.made_by("Add")?.input(0)?.made_by("MatMul")?.input(0)?;
    matching!(x.readers().any(|reader| reader.is("Add")));

    let mask = mask.made_by("Mul")?.input(0)?.made_by("Sub")?.input(1)?;
    let mask = mask.made_by("Cast").and_then(|cast| cast.input(0)).unwrap_or(mask);
    mask.made_by("Unsqueeze")?.input(0)?.made_by("Unsqueeze").map(drop)
}
