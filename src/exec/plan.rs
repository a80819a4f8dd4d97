//! The prepared model.

use std::sync::{Arc, Mutex, PoisonError};

use indexmap::IndexMap;

use super::lower::Settings;
use super::program::Program;
use super::session::State;
use super::signature::Signature;
use super::stages::Stages;
use super::{Session, flatten};
use crate::error::Result;
use crate::ir::Model;
use crate::tensor::Tensor;
use graphwright_kernels::{Isa, ThreadPool, Workspace};

/// More threads than any machine has cores; a larger request is a mistake, and is cut to this.
const MAX_THREADS: usize = 1024;

/// How a [`Plan`] runs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The threads that share one run, counting the caller's. The default is 1; 0 means one for each core.
    pub threads: usize,
    /// Whether one kernel may cover several nodes, such as a MatMul and the Add after it. It is on by default;
    /// turn it off to measure only what the graph's own fused operators buy.
    pub fuse: bool,
    /// The instruction set of the kernels. The default is [`Isa::detect`].
    pub isa: Isa,
}

impl Default for Options {
    fn default() -> Options {
        Options { threads: 1, fuse: true, isa: Isa::detect() }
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

/// A model that is ready to run, any number of times, with any input shapes, and from any number of threads.
pub struct Plan {
    pub(super) signature: Signature,
    pub(super) program: Program,
    pub(super) stages: Stages,
    isa: Isa,
    pool: Option<Arc<ThreadPool>>,
    /// The memory of finished calls of `run`, for the next ones.
    idle: Mutex<Vec<State>>,
}

impl Plan {
    /// Prepares a model as it is; optimize it first for speed.
    ///
    /// # Errors
    /// [`Error::Unsupported`](crate::Error::Unsupported) names every operator that the engine lacks.
    pub fn new(model: &Model, options: &Options) -> Result<Plan> {
        let (program, signature) = (flatten::main_graph(model)?, Signature::of(model)?);
        let threads = match options.threads {
            0 => std::thread::available_parallelism().map_or(1, usize::from),
            threads => threads.min(MAX_THREADS),
        };
        let pool = (threads > 1).then(|| Arc::new(ThreadPool::new(threads)));
        let threads = pool.as_ref().map_or(1, |pool| pool.threads());
        let stages = Stages::new(Settings { isa: options.isa, threads, fuse: options.fuse });
        Ok(Plan { signature, program, stages, isa: options.isa, pool, idle: Mutex::default() })
    }

    /// Computes the outputs. An input that has an initializer may be left out.
    ///
    /// # Errors
    /// [`Error::Usage`](crate::Error::Usage) says what the model expects, if an input is missing or unknown, or has
    /// the wrong type or shape. Other errors name the node that failed.
    pub fn run(&self, inputs: &IndexMap<String, Tensor>) -> Result<IndexMap<String, Tensor>> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let state = idle().pop();
        let mut session = state.map_or_else(|| self.session(), |state| Session::new(self, state));
        let outputs = inputs
            .iter()
            .try_for_each(|(name, tensor)| session.set_input(name, tensor))
            .and_then(|()| session.run())
            .and_then(|()| session.outputs());
        session.state.forget_values();
        idle().push(session.state);
        outputs
    }

    /// Memory for repeated runs on one thread, with ndarray arrays in and out and without allocation.
    pub fn session(&self) -> Session<'_> {
        Session::new(self, self.new_state())
    }

    pub(super) fn new_state(&self) -> State {
        let mut workspace = Workspace::new().with_isa(self.isa);
        if let Some(pool) = &self.pool {
            workspace = workspace.with_pool(Arc::clone(pool));
        }
        State::new(self, workspace)
    }
}

impl std::fmt::Debug for Plan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (inputs, outputs) = (self.signature.inputs.keys(), &self.signature.outputs);
        f.debug_struct("Plan").field("inputs", &inputs).field("outputs", outputs).finish_non_exhaustive()
    }
}
