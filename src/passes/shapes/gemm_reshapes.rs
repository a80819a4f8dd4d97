//! ```text
//! y = Reshape(Gemm(Reshape(x, [-1, K]), w, b), [B, S, N])   =>   y = Add(MatMul(x, w), b)
//! ```
//!
//! Exporters flatten the leading axes for Gemm and restore them after it, with targets that must be computed at
//! run time. MatMul takes the leading axes as they are, and ONNX Runtime's transformer fusions look for that form.
//! A last Reshape stays if it also splits `N` into heads.
//!
//! It declines if Gemm scales its operands, transposes the data, or has a bias that differs between rows.

use super::target::{proved_nonzero, reshape_to};
use crate::dim::Dim;
use crate::ops::{Class, Gemm};
use crate::rewrite::{Answer, Miss, Node, OrMiss, Pass, Roots, Rule, matching, require};

pub const PASS: Pass = Pass::rounding(
    "gemm-reshapes",
    "Drops the Reshapes that flatten and restore the leading axes around Gemm or MatMul",
    &[Rule::new(Roots::Class(Class::Reshaping), unwrap)],
);

fn unwrap(restore: Node) -> Answer {
    let rows = restore.input(0)?;
    let product = rows.made_by("Gemm").or_else(|_| rows.made_by("MatMul"))?;
    let flatten = product.input(0)?.producer().filter(|node| node.class() == Class::Reshaping).or_miss()?;
    let (data, weights, bias) = (flatten.input(0)?, product.input(1)?, product.optional(2));
    let ([leading @ .., depth], [_, flat_depth], [_, width]) =
        (data.shape()?, flatten.output()?.shape()?, rows.shape()?)
    else {
        return Err(Miss::NoMatch);
    };
    let wanted = restore.output()?.shape()?;
    matching!(depth == flat_depth && leading.len() > 1 && wanted.starts_with(leading) && weights.rank()? == 2);

    let gemm = product.is("Gemm").then(|| Ok::<_, Miss>(Gemm::of(&product.call()?)?)).transpose()?;
    let is_plain = |gemm: &Gemm| !gemm.trans_a && gemm.alpha == 1.0 && (gemm.beta == 1.0 || bias.is_none());
    require!(gemm.as_ref().is_none_or(is_plain), "{product} scales an operand or transposes its data");
    if let Some(bias) = bias {
        require!(bias.shape()?.iter().rev().skip(1).all(|size| *size == 1), "{bias} differs from row to row");
    }

    let mut patch = restore.patch();
    let mut right = weights.id;
    if gemm.is_some_and(|gemm| gemm.trans_b) {
        // Folding takes this Transpose into the weight, or ONNX Runtime does when it loads the model.
        weights.constant()?;
        right = patch.transpose(right, &[1, 0]);
    }
    let mut result = patch.absorb([product]).node("MatMul", [data.id, right]);
    if let Some(bias) = bias {
        result = patch.node("Add", [result, bias.id]);
    }
    let unflattened: Vec<Dim> = leading.iter().chain([width]).cloned().collect();
    if unflattened != wanted {
        result = reshape_to(&mut patch, result, &unflattened, wanted, &proved_nonzero(restore))?;
    }
    patch.finish(result)
}
