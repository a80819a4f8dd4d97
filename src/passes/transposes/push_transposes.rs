//! ```text
//! y = Transpose<perm = p⁻¹>(Relu(Transpose<perm = p>(x)))   =>   y = Relu(x)
//! y = Add(Transpose<perm = p>(a), Transpose<perm = p>(b))   =>   y = Transpose<perm = p>(Add(a, b))
//! ```
//!
//! Elementwise operators do not care in which order the axes lie. Concat, Split, Pad, Slice, Tile and
//! (de)quantization only need their axes renumbered. A region of such nodes can run in any layout, and the
//! Transposes at its borders change or cancel; see `push` for how the region is chosen.
//!
//! Nothing moves unless fewer Transposes are left, and they copy no more elements than before.

use super::push::{Scope, lift, sink};
use crate::rewrite::{Pass, Roots, Rule};

pub const PASS: Pass = Pass::exact(
    "push-transposes",
    "Moves Transposes through elementwise and data-moving operators until they cancel",
    &[
        Rule::on(&["Transpose"], |node| lift(node, Scope::Exact)),
        Rule::new(Roots::Any, |node| sink(node, Scope::Exact)),
    ],
);
