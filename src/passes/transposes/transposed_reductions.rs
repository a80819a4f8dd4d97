//! ```text
//! y = Transpose<perm = [0, 2, 1]>(Softmax<axis = 1>(Transpose<perm = [0, 2, 1]>(x)))   =>   y = Softmax<axis = 2>(x)
//! y = ReduceMean<axes = [1, 2], keepdims = 0>(Transpose<perm = [0, 2, 3, 1]>(x))
//!   =>   y = ReduceMean<axes = [2, 3], keepdims = 0>(x)
//! ```
//!
//! This is `push-transposes` for regions that hold a reduction or a Softmax. It is a pass of its own because
//! a sum along another axis may be added up in another order, and so round differently.
//!
//! Before opset 13, Softmax spans all axes from `axis` on, so these must stay behind the others.

use super::push::{Scope, lift, sink};
use crate::rewrite::{Pass, Roots, Rule};

pub const PASS: Pass = Pass::rounding(
    "transposed-reductions",
    "Moves Transposes through reductions and Softmax until they cancel",
    &[
        Rule::on(&["Transpose"], |node| lift(node, Scope::WithReductions)),
        Rule::new(Roots::Any, |node| sink(node, Scope::WithReductions)),
    ],
);
