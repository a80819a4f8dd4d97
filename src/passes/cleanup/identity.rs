//! ```text
//! y = Identity(x)  ... y ...   =>   ... x ...
//! ```
//!
//! Where `y` is a graph output, `x` takes over its name. The driver keeps the Identity if `x` cannot: it is
//! an input or another output, or comes from an enclosing graph.

use crate::rewrite::{Answer, Node, Pass, Rule};

pub const PASS: Pass = Pass::exact("identity", "Removes Identity nodes", &[Rule::on(&["Identity"], bypass)]);

fn bypass(identity: Node) -> Answer {
    identity.forward(identity.input(0)?)
}
