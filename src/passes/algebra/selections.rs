//! ```text
//! Where(Not(c), a, b)   =>   Where(c, b, a)
//! Where(true, a, b)     =>   a
//! Where(c, a, a)        =>   a
//! ```
//!
//! Where broadcasts all three operands, so one branch stands for it only if the others cannot enlarge its shape.
//!
//! ONNX Runtime turns a -0 from the first branch into 0, and keeps one from the second. So a rewrite can change the
//! sign of a zero there: it declines where that sign matters, and `--exact` leaves the pass out.

use super::is_filled_with;
use crate::ops::Jump;
use crate::passes::guards::check_no_broadcast;
use crate::rewrite::{Answer, Node, Pass, Rule, matching};

pub const PASS: Pass = Pass::rounding(
    "selections",
    "Removes a Where that has no choice to make, and a Not before one",
    &[Rule::on(&["Where"], settled), Rule::on(&["Where"], negated)],
);

fn settled(node: Node) -> Answer {
    let [condition, yes, no] = node.operands()?;
    let takes_yes = yes == no || is_filled_with(condition, 1.0);
    matching!(takes_yes || is_filled_with(condition, 0.0));
    let (taken, other) = if takes_yes { (yes, no) } else { (no, yes) };
    check_no_broadcast(taken, condition)?;
    check_no_broadcast(taken, other)?;
    if takes_yes {
        node.output()?.tolerates(&[Jump::ZeroSign])?;
    }
    let mut patch = node.patch();
    patch.keeps_what_matters();
    patch.finish(taken.id)
}

fn negated(node: Node) -> Answer {
    let [condition, yes, no] = node.operands()?;
    let original = condition.made_by("Not")?.input(0)?;
    node.output()?.tolerates(&[Jump::ZeroSign])?;
    let mut patch = node.patch();
    patch.keeps_what_matters();
    let swapped = patch.node("Where", [original, no, yes]);
    patch.finish(swapped)
}
