//! ```text
//! y = Relu(x)  z = Exp(x), where no output depends on z   =>   y = Relu(x)
//! ```
//!
//! ONNX is pure data flow, so a node or a constant that goes unread has no effect. A read from inside a subgraph
//! counts as a use.
//!
//! Inputs stay, with their defaults, since callers feed them by name. A node that declares no output at all can only
//! be there for a side effect, and stays too.

use crate::rewrite::{Answer, Node, Pass, Roots, Rule, Value, matching, require};

pub const PASS: Pass = Pass::exact(
    "dead-code",
    "Removes nodes, constants and functions that no output depends on",
    &[Rule::new(Roots::Any, unused_node), Rule::on_constants(|| Box::new(unused_constant))],
);

fn unused_node(node: Node) -> Answer {
    matching!(!node.outputs().any(Value::is_used));
    require!(node.outputs().next().is_some(), "{node} has no outputs, so it may be there for a side effect");
    Ok(node.patch())
}

fn unused_constant(constant: Value) -> Answer {
    matching!(!constant.is_used());
    Ok(constant.patch())
}
