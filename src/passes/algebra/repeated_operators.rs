//! ```text
//! Not(Not(x))   Neg(Neg(x))        =>   x
//! Relu(Relu(x))   Floor(Floor(x))  =>   Relu(x)   Floor(x)
//! ```
//!
//! The first kind undoes itself, and the second has nothing left to do. Reciprocal is neither: it rounds twice.

use crate::ops::Trait;
use crate::rewrite::{Answer, Node, Pass, Rule};

pub const PASS: Pass = Pass::exact(
    "repeated-operators",
    "Removes an operator that undoes or merely repeats the one before it",
    &[Rule::on_trait(Trait::SelfInverse, undoes_itself), Rule::on_trait(Trait::Idempotent, repeats_itself)],
);

fn undoes_itself(second: Node) -> Answer {
    second.forward(second.input(0)?.made_by(&second.op().op_type)?.input(0)?)
}

fn repeats_itself(second: Node) -> Answer {
    second.forward(second.input(0)?.made_by(&second.op().op_type)?.output()?)
}
