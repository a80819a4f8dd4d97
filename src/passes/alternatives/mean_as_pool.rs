//! ```text
//! y = ReduceMean<axes = [2, 3]>(x)   =>   y = GlobalAveragePool(x)
//! ```
//!
//! A runtime has the pool in its layout for convolutions, and must leave that layout for a reduction.
//!
//! The mean of an empty image is NaN, where the pool fails.

use super::check_float32;
use crate::ops::Reduce;
use crate::passes::guards::check_not_empty;
use crate::rewrite::{Answer, Node, Pass, Rule, matching};

pub const PASS: Pass = Pass::rounding(
    "mean-as-pool",
    "Computes the mean over an image as GlobalAveragePool",
    &[Rule::on(&["ReduceMean"], rewrite)],
)
.offering_alternatives();

fn rewrite(mean: Node) -> Answer {
    let (x, Reduce { axes, keep_dims, .. }) = (mean.input(0)?, Reduce::of(&mean.call()?)?);
    matching!(x.rank()? == 4 && axes == [2, 3]);
    check_float32(x)?;
    check_not_empty(&PASS, mean, &x.shape()?[1..])?;
    mean.offer(&PASS, "pool", true)?;

    let mut patch = mean.patch();
    let pooled = patch.node("GlobalAveragePool", [x]);
    let result = if keep_dims { pooled } else { patch.squeeze(pooled, [2, 3]) };
    patch.finish(result)
}
