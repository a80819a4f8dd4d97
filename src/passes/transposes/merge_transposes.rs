//! ```text
//! y = Transpose<perm = q>(Transpose<perm = p>(x))   =>   y = Transpose<perm = p[q]>(x), or x itself
//! ```
//!
//! Two permutations make one.
//!
//! If something else reads the inner Transpose, merging saves nothing, so only a pair that cancels goes.

use super::transposed;
use crate::rewrite::{Answer, Node, Pass, Rule, matching};

pub const PASS: Pass =
    Pass::exact("merge-transposes", "Merges or cancels two Transposes in a row", &[Rule::on(&["Transpose"], merge)]);

fn merge(outer: Node) -> Answer {
    let (between, second) = transposed(outer.output()?)?;
    let (x, first) = transposed(between)?;
    matching!(first.len() == second.len());
    let merged = first.then(&second);
    if merged.is_identity() {
        return outer.forward(x);
    }
    let mut patch = outer.patch();
    let result = patch.absorb(between.producer()).transpose(x.id, &merged);
    patch.finish(result)
}
