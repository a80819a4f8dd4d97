//! ```text
//! y = Add(Gemm(a, b), c)   =>   y = Gemm(a, b, c)
//! ```
//!
//! A Gemm without a bias has a free slot for the addend, which need not be constant. A Sum of two does as
//! well as an Add. If the slot holds a constant and the addend is one too, they are added up.
//!
//! The addend must broadcast to the product, never the other way.

use super::{check_takes_bias, own_weights};
use crate::ops::Gemm;
use crate::passes::guards::check_no_broadcast;
use crate::rewrite::{Answer, Match, Node, Pass, Rule, Value, matching, require};
use crate::tensor::Tensor;

pub const PASS: Pass = Pass::rounding(
    "gemm-add",
    "Moves an addend into the bias of the Gemm before it",
    &[Rule::on(&["Add", "Sum"], fuse)],
);

fn fuse(add: Node) -> Answer {
    add.either(|product, addend| {
        let gemm = product.made_by("Gemm")?;
        matching!(gemm.optional(2).is_none_or(|bias| bias.is_stored() && addend.is_stored()));
        check_takes_bias(gemm)?;
        check_no_broadcast(product, addend)?;
        product.private_to(add)?;

        let mut patch = add.patch();
        let bias = match gemm.optional(2) {
            Some(_) => patch.constant(summed_bias(gemm, addend)?),
            None => addend.id,
        };
        let mut op = gemm.op().clone();
        op.attributes.remove("beta");
        let result = patch.absorb([gemm]).node(op, [gemm.input(0)?.id, gemm.input(1)?.id, bias]);
        patch.finish(result)
    })
}

/// `beta * c + addend`, where one of the two has the shape of the sum.
fn summed_bias(gemm: Node, addend: Value) -> Match<Tensor> {
    let (old, new) = (own_weights(gemm.input(2)?, gemm)?, addend.constant()?);
    let (small, large) = if old.len() <= new.len() { (old, new) } else { (new, old) };
    let repeats = small.len() == 1 || large.shape().ends_with(small.shape());
    require!(repeats && old.dtype().is_float(), "the sum of the two biases would be larger than either");
    let (beta, olds, news) = (f64::from(Gemm::of(&gemm.call()?)?.beta), old.to_f64s()?, new.to_f64s()?);
    let sums = olds.iter().cycle().zip(news.iter().cycle()).map(|(old, new)| beta * old + new);
    let sum = Tensor::from_f64s(old.dtype(), large.shape(), &sums.take(large.len()).collect::<Vec<_>>())?;
    require!(sum.is_finite(), "the summed bias would not be finite");
    Ok(sum)
}
