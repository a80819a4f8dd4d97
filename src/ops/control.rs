//! Operators that run a subgraph. Inferring them takes the model, so `infer` does that.

use super::Op;

pub(super) const OPS: &[Op] = &[
    Op::new("If", 1),
    Op::new("Loop", 1).inputs(0, usize::MAX),
    Op::new("Scan", 8).inputs(0, usize::MAX),
    Op::new("Scan", 9).inputs(1, usize::MAX),
    Op::new("SequenceMap", 17).inputs(1, usize::MAX),
];
