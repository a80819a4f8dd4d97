//! Operators that run a subgraph. Inferring them takes the model, so `infer` does that.

use super::Op;
use crate::ops::Role;
use crate::ops::Trait::Exact;

pub(super) const OPS: &[Op] = &[
    Op::new("If", 1).traits(&[Exact]),
    Op::new("Loop", 1).traits(&[Exact]).roles(&[Role::Size, Role::Control, Role::Data]).inputs(0, usize::MAX),
    Op::new("Scan", 8).traits(&[Exact]).inputs(0, usize::MAX),
    Op::new("Scan", 9).traits(&[Exact]).inputs(1, usize::MAX),
    Op::new("SequenceMap", 17).traits(&[Exact]).inputs(1, usize::MAX),
];
