//! What it takes to carry an operator across the opset in which it changed.
//!
//! An adapter edits a [`Draft`], or fails with the reason why the node has no counterpart. Each has golden cases in
//! `golden/opset`.

mod additions;
mod arithmetic;
mod axes;
mod control;
mod indexing;
mod movement;
mod normalization;
mod quantization;
mod resampling;

use super::draft::{Draft, need};
use crate::error::Result;

type Adapt = fn(&mut Draft) -> Result<()>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Direction {
    Up,
    Down,
}

/// One kind of change. In a direction without a function, nodes stay as they are.
pub(super) struct Adapter {
    pub name: &'static str,
    /// The operators that changed so, each with the opset in which it did.
    pub steps: &'static [(&'static str, i64)],
    up: Option<Adapt>,
    down: Option<Adapt>,
}

impl Adapter {
    const fn new(name: &'static str, steps: &'static [(&'static str, i64)]) -> Adapter {
        Adapter { name, steps, up: None, down: None }
    }

    const fn up(self, adapt: Adapt) -> Adapter {
        Adapter { up: Some(adapt), ..self }
    }

    const fn down(self, adapt: Adapt) -> Adapter {
        Adapter { down: Some(adapt), ..self }
    }

    const fn both(self, adapt: Adapt) -> Adapter {
        self.up(adapt).down(adapt)
    }

    pub fn going(&self, direction: Direction) -> Option<Adapt> {
        match direction {
            Direction::Up => self.up,
            Direction::Down => self.down,
        }
    }
}

const FAMILIES: &[&[Adapter]] = &[
    additions::ADAPTERS,
    arithmetic::ADAPTERS,
    axes::ADAPTERS,
    control::ADAPTERS,
    indexing::ADAPTERS,
    movement::ADAPTERS,
    normalization::ADAPTERS,
    quantization::ADAPTERS,
    resampling::ADAPTERS,
];

pub(super) fn all() -> impl Iterator<Item = &'static Adapter> {
    FAMILIES.iter().copied().flatten()
}

pub(super) fn find(op_type: &str, opset: i64) -> Option<&'static Adapter> {
    all().find(|adapter| adapter.steps.contains(&(op_type, opset)))
}

/// Refuses operands of different types.
fn need_one_type(d: &Draft, slots: &[usize]) -> Result<()> {
    for pair in slots.windows(2) {
        let (a, b) = (d.dtype(pair[0])?, d.dtype(pair[1])?);
        need!(a == b, "opset {} does not mix {a} and {b}", d.opset());
    }
    Ok(())
}

/// The attribute matters only for the 8-bit floats that came with it.
fn drop_saturate(d: &mut Draft) -> Result<()> {
    d.remove("saturate");
    Ok(())
}
