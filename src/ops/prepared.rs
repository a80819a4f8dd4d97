//! Operators that only the engine computes, from a form that it prepares once for each node.
//!
//! They read large attributes, take sequences, or keep a random generator. None of them has an evaluator, so constant
//! folding, inference and the proofs never see their results.

use std::fmt;

use super::{Call, Op};
use crate::error::{Result, invalid};
use crate::tensor::Tensor;

/// Reads a node's attributes. Of the inputs, it sees only which are present.
pub(super) type Prepare = fn(&Call) -> Result<Prepared>;

type Run = dyn Fn(Operands) -> Result<Vec<Tensor>> + Send + Sync;

/// A node that is ready to run on any operands.
pub(crate) struct Prepared(Box<Run>);

impl Prepared {
    pub(super) fn new(run: impl Fn(Operands) -> Result<Vec<Tensor>> + Send + Sync + 'static) -> Result<Prepared> {
        Ok(Prepared(Box::new(run)))
    }

    /// For an operator with one output.
    pub(super) fn single(run: impl Fn(Operands) -> Result<Tensor> + Send + Sync + 'static) -> Result<Prepared> {
        Prepared::new(move |operands| Ok(vec![run(operands)?]))
    }

    /// Computes the outputs, given each input slot.
    pub fn run(&self, inputs: &[Option<Tensor>]) -> Result<Vec<Tensor>> {
        self.0(Operands(inputs))
    }
}

impl fmt::Debug for Prepared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Prepared")
    }
}

/// The input slots of one run.
#[derive(Clone, Copy)]
pub(super) struct Operands<'a>(&'a [Option<Tensor>]);

impl<'a> Operands<'a> {
    /// An input that may be omitted, or be a container.
    pub fn optional(self, slot: usize) -> Option<&'a Tensor> {
        self.0.get(slot)?.as_ref()
    }

    /// An input that must be a tensor.
    pub fn tensor(self, slot: usize) -> Result<&'a Tensor> {
        self.optional(slot).filter(|x| x.container().is_none()).ok_or_else(|| invalid!("input {slot} must be a tensor"))
    }

    /// All inputs, which must be tensors.
    pub fn tensors(self) -> Result<Vec<&'a Tensor>> {
        (0..self.0.len()).map(|slot| self.tensor(slot)).collect()
    }
}

impl Op {
    pub(super) const fn prepare(self, prepare: Prepare) -> Op {
        Op { prepare: Some(prepare), ..self }
    }

    /// Whether the engine runs the operator in a prepared form.
    pub(crate) fn can_prepare(&self) -> bool {
        self.prepare.is_some()
    }
}

impl Call<'_> {
    /// The prepared form, if the operator has one.
    pub(crate) fn prepare(&self) -> Result<Option<Prepared>> {
        self.op.prepare.map(|prepare| self.check_arity().and_then(|()| prepare(self))).transpose()
    }
}
