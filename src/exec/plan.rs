//! The prepared model.

use indexmap::IndexMap;

use super::flatten;
use super::interpret::Interpreter;
use super::program::Program;
use super::signature::Signature;
use crate::error::Result;
use crate::ir::Model;
use crate::tensor::Tensor;

/// How a [`Plan`] runs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The threads that share one run, counting the caller's. The default is 1; 0 means one for each core.
    pub threads: usize,
    /// Whether one kernel may cover several nodes, such as a MatMul and the Add after it. It is on by default;
    /// turn it off to measure only what the graph's own fused operators buy.
    pub fuse: bool,
}

impl Default for Options {
    fn default() -> Options {
        Options { threads: 1, fuse: true }
    }
}

impl Options {
    /// Sets [`threads`](Self::threads).
    #[must_use]
    pub fn with_threads(self, threads: usize) -> Options {
        Options { threads, ..self }
    }

    /// Sets [`fuse`](Self::fuse).
    #[must_use]
    pub fn with_fuse(self, fuse: bool) -> Options {
        Options { fuse, ..self }
    }
}

/// A model that is ready to run, any number of times and from any number of threads.
#[derive(Debug)]
pub struct Plan {
    signature: Signature,
    program: Program,
}

impl Plan {
    /// Prepares a model as it is; optimize it first for speed.
    ///
    /// # Errors
    /// [`Error::Unsupported`](crate::Error::Unsupported) names every operator that the engine lacks.
    pub fn new(model: &Model, _options: &Options) -> Result<Plan> {
        Ok(Plan { program: flatten::main_graph(model)?, signature: Signature::of(model)? })
    }

    /// Computes the outputs. An input that has an initializer may be left out.
    pub fn run(&self, inputs: &IndexMap<String, Tensor>) -> Result<IndexMap<String, Tensor>> {
        for (name, tensor) in inputs {
            self.signature.accept(name, tensor.dtype(), tensor.shape())?;
        }
        let mut fed = Vec::new();
        for (name, input) in &self.signature.inputs {
            fed.push(inputs.get(name).or(input.default.as_ref()).ok_or_else(|| self.signature.missing(name))?.clone());
        }
        let outputs = Interpreter::default().interpret(&self.program, fed)?;
        Ok(self.signature.outputs.iter().cloned().zip(outputs).collect())
    }
}
