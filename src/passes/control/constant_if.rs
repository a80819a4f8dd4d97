//! ```text
//! y = If(true) { then: a = Relu(x) } { else: ... }   =>   y = Relu(x)
//! ```
//!
//! The condition may be a constant, or settled by inference, as a comparison of static sizes is. The branch
//! brings its initializers along, and its names are made unique before the model is written.

use crate::ir::{Attributes, ValueList};
use crate::rewrite::{Answer, Node, OrMiss, Pass, Rule, matching, require};

pub const PASS: Pass =
    Pass::exact("constant-if", "Replaces an If by the branch that it always takes", &[Rule::on(&["If"], take_branch)]);

fn take_branch(node: Node) -> Answer {
    let condition = node.input(0)?;
    matching!(condition.is_stored());
    condition.constant()?;
    let taken = if condition.scalar().or_miss()? != 0.0 { "then_branch" } else { "else_branch" };
    let branch = node.op().attributes.graph(taken)?.or_miss()?;
    require!(node.model()[branch].inputs().is_empty(), "the {taken} of {node} has inputs");

    let mut patch = node.patch();
    let results = patch.inline(node.model(), branch, ValueList::new(), Attributes::default());
    patch.replace_outputs(node, results);
    Ok(patch)
}
