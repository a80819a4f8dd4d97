//! ```text
//! Loop { s = Sqrt(x)  v' = Add(v, s) }   =>   s = Sqrt(x)  Loop { v' = Add(v, s) }
//! ```
//!
//! A node in a Loop or Scan body that reads only outer values and constants gives the same result in every
//! iteration, unless it is random.
//!
//! A loop may run zero times, and then a node in it never meets operands that it would refuse. So a node moves
//! only if the loop is known to start, or the node is known not to fail.

use super::trivial_loop;
use crate::ops::{Class, Role, Trait, broadcasts_to};
use crate::rewrite::{Answer, Node, OrMiss, Pass, Roots, Rule, Value, matching, require};
use crate::tensor::DType;

pub const PASS: Pass = Pass::exact(
    "loop-invariants",
    "Moves work that is the same in every iteration out of a Loop or Scan",
    &[Rule::new(Roots::Any, hoist)],
);

fn hoist(node: Node) -> Answer {
    let model = node.model();
    let body = model[node.id].graph();
    let owner = node.node(model[body].parent().or_miss()?);
    let is_local = |value: &Value| model[value.id].graph() == body;
    matching!((owner.is("Loop") || owner.is("Scan")) && !node.is("Identity") && !node.is("Constant"));
    matching!(node.op().attributes.graphs().next().is_none() && node.inputs().filter(is_local).all(Value::is_constant));
    require!(node.is_pure(), "{node} may give another result in each iteration");
    let is_second_cast = node.is("Cast") && node.input(0)?.made_by("Cast").is_ok();
    require!(!is_second_cast, "ONNX Runtime loses the result of two Casts in a row if only a subgraph reads it");
    let runs = owner.is("Loop") && trivial_loop::starts(owner) == Some(true);
    require!(runs || cannot_fail(node), "{owner} may run zero times, and {node} might fail outside it");

    let mut patch = node.patch();
    let mut moved = Vec::new();
    for slot in 0..node.input_slots().len() {
        if let Some(constant) = node.optional(slot).filter(is_local) {
            moved.push((slot, patch.constant(constant.constant()?.clone())));
        }
    }
    let results = patch.copy(node, &moved);
    patch.replace_outputs(node, results);
    patch.place_ahead_of(owner);
    Ok(patch)
}

/// Whether the node accepts every operand that fits what inference knows.
fn cannot_fail(node: Node) -> bool {
    let shapes: Option<Vec<_>> = node.inputs().chain(node.outputs()).map(|value| value.shape().ok()).collect();
    let dtype = node.optional(0).and_then(|input| input.fact().dtype);
    let (Some(shapes), Some(dtype)) = (shapes, dtype.filter(|&dtype| dtype != DType::String)) else { return false };
    match (node.op().op_type.as_str(), node.class(), shapes.as_slice()) {
        _ if node.entry().is_some_and(|op| matches!(op.role(1), Role::Divisor)) && !dtype.is_float() => false,
        _ if node.has(Trait::NeverFails) => true,
        (_, Class::Unary, _) => true,
        ("MatMul", _, [[.., columns], [rows, _], _]) => columns == rows,
        (_, Class::Broadcasting, [operands @ .., result]) => operands.iter().all(|shape| broadcasts_to(shape, result)),
        _ => false,
    }
}
