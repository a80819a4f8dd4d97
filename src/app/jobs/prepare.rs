//! Getting a model ready to run.

use std::sync::{Mutex, PoisonError};

use super::{Host, settle_block_size};
use crate::convert::{self, StandardOptions};
use crate::error::Result;
use crate::exec::{self, Plan, check_feed};
use crate::ir::Model;
use crate::passes;
use crate::runtimes::{Engine, Session, SessionOptions, Tensors};
use crate::target;

/// Optimizes a model that an engine is to run. Only ONNX Runtime gets to see a blocked layout.
pub(crate) fn suit_engine(model: &mut Model, engine: Engine, passes: &passes::Options, host: &dyn Host) -> Result<()> {
    if let Some(size) = target::block_size(model, passes.block_size)? {
        settle_block_size(model, size, host)?;
        if engine != Engine::Ort {
            convert::to_standard(model, &StandardOptions::default())?;
        }
    }
    passes::optimize(model, passes).map(drop)
}

/// A model that any number of threads may run.
pub struct Prepared {
    model: Model,
    runner: Runner,
}

enum Runner {
    Shared(Box<Plan>),
    InTurn(Mutex<Box<dyn Session>>),
}

impl Prepared {
    /// Optimizes a model and hands it to an engine.
    pub fn new(
        mut model: Model,
        engine: Engine,
        passes: passes::Options,
        threads: Option<usize>,
        host: &dyn Host,
    ) -> Result<Prepared> {
        suit_engine(&mut model, engine, &engine.suit(passes), host)?;
        let runner = if engine == Engine::Native {
            let options = exec::Options::default().with_threads(threads.unwrap_or(1));
            Runner::Shared(Box::new(Plan::new(&model, &options)?))
        } else {
            Runner::InTurn(Mutex::new(engine.load(&model, &SessionOptions { threads, ..SessionOptions::default() })?))
        };
        Ok(Prepared { model, runner })
    }

    /// The model as it is run.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Computes every output. All engines refuse unfit inputs in the same words.
    pub fn run(&self, inputs: &Tensors) -> Result<Tensors> {
        match &self.runner {
            Runner::Shared(plan) => Plan::run(plan, inputs),
            Runner::InTurn(session) => {
                check_feed(&self.model, inputs)?;
                session.lock().unwrap_or_else(PoisonError::into_inner).run(inputs)
            }
        }
    }
}
