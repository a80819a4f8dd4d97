//! ```text
//! y = Reshape(Gemm(Reshape(x, [-1, K]), w, b), [B, S, N])   =>   y = Add(MatMul(x, w), b)
//! ```
//!
//! Exporters flatten the leading axes for Gemm and restore them after it, with targets that must be computed at
//! run time. MatMul takes the leading axes as they are, and ONNX Runtime's transformer fusions look for that form.
//! One of the Reshapes stays if it also joins heads into `K`, or splits `N` into heads.
//!
//! It declines if Gemm scales its operands, transposes the data, or has a bias that differs between rows.

use super::target::{proved_nonzero, reshape_to};
use crate::dim::Dim;
use crate::ops::{Class, Gemm};
use crate::rewrite::{Answer, Match, Miss, Node, OrMiss, Pass, Roots, Rule, WEIGHT_BYTES, matching, require};
use crate::target::Pitfall;

pub const PASS: Pass = Pass::rounding(
    "gemm-reshapes",
    "Drops the Reshapes that flatten and restore the leading axes around Gemm or MatMul",
    &[Rule::new(Roots::Class(Class::Reshaping), drop_reshapes)],
);

fn drop_reshapes(restore: Node) -> Answer {
    let rows = restore.input(0)?;
    let product = rows.made_by("Gemm").or_else(|_| rows.made_by("MatMul"))?;
    let flatten = product.input(0)?.producer().filter(|node| node.class() == Class::Reshaping).or_miss()?;
    let (data, weights, bias) = (flatten.input(0)?, product.input(1)?, product.optional(2));
    let (given, wanted) = (data.shape()?, restore.output()?.shape()?);
    let ([count, depth], [_, width]) = (flatten.output()?.shape()?, rows.shape()?) else { return Err(Miss::NoMatch) };
    // The leading axes are those that both ends share, and that together make up the rows.
    let shared = given.iter().zip(wanted).take_while(|(given, wanted)| given == wanted).count();
    let holds_rows = |leading: &&[Dim]| leading.iter().cloned().product::<Dim>() == *count;
    let leading = (2..=shared).map(|axes| &given[..axes]).find(holds_rows).or_miss()?;
    let stacked = |last: &Dim| leading.iter().chain([last]).cloned().collect::<Vec<Dim>>();
    matching!((stacked(depth) == given || stacked(width) == wanted) && weights.rank()? == 2);
    let is_transposed = product.is("Gemm") && check_plain(product)?.trans_b;
    if leading[..leading.len() - 1].iter().any(|size| *size != 1) {
        restore.settings().avoid(Pitfall::StackedRows)?;
    }

    let mut patch = restore.patch();
    let mut right = weights.id;
    if is_transposed {
        // Folding takes this Transpose into the weight, unless that would then be stored twice.
        if weights.constant()?.byte_len() as u64 >= WEIGHT_BYTES && weights.private_to(product).is_err() {
            restore.settings().avoid(Pitfall::TransposedWeight)?;
        }
        right = patch.transpose(right, &[1, 0]);
    }
    let mut result = data.id;
    if stacked(depth) != given {
        result = reshape_to(&mut patch, restore, result, [given, &stacked(depth)], &[])?;
    }
    result = patch.absorb([product]).node("MatMul", [result, right]);
    if let Some(bias) = bias {
        result = patch.node("Add", [result, bias.id]);
    }
    if stacked(width) != wanted {
        result = reshape_to(&mut patch, restore, result, [&stacked(width), wanted], &proved_nonzero(restore))?;
    }
    patch.finish(result)
}

/// Declines unless a Gemm is a product, plus a bias that is the same for every row.
fn check_plain(gemm: Node) -> Match<Gemm> {
    let (view, bias) = (Gemm::of(&gemm.call()?)?, gemm.optional(2));
    let is_plain = !view.trans_a && view.alpha == 1.0 && (view.beta == 1.0 || bias.is_none());
    require!(is_plain, "{gemm} scales an operand or transposes its data");
    if let Some(bias) = bias {
        require!(bias.shape()?.iter().rev().skip(1).all(|size| *size == 1), "{bias} differs from row to row");
    }
    Ok(view)
}
