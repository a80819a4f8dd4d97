//! Getting a model ready to run.

use std::sync::{Arc, Mutex, PoisonError};

use super::{Host, settle_block_size};
use crate::convert::{self, StandardOptions};
use crate::error::{Error, Result};
use crate::exec::{self, Decoder, Plan, check_feed};
use crate::ir::Model;
use crate::passes;
use crate::runtimes::{Engine, Placement, ProviderOptions, Session, SessionOptions, Tensors};
use crate::target;

/// Optimizes a model that an engine is to run. Only ONNX Runtime gets to see a blocked layout.
pub(crate) fn suit_engine(model: &mut Model, engine: Engine, passes: &passes::Options, host: &dyn Host) -> Result<()> {
    if let Some(size) = target::block_size(model, passes.block_size)? {
        settle_block_size(model, size, host)?;
        if engine != Engine::Ort {
            convert::to_standard(model, &StandardOptions::default())?;
        }
    }
    exec::untie_growing_axes(model);
    passes::optimize(model, passes).map(drop)
}

/// A model that any number of threads may run.
pub struct Prepared {
    model: Model,
    runner: Runner,
    provider: Option<ProviderOptions>,
}

enum Runner {
    Shared(Arc<Plan>),
    InTurn(Mutex<Box<dyn Session>>),
}

impl Prepared {
    /// Optimizes a model and hands it to an engine.
    pub fn new(
        mut model: Model,
        engine: Engine,
        passes: passes::Options,
        threads: Option<usize>,
        provider: Option<ProviderOptions>,
        host: &dyn Host,
    ) -> Result<Prepared> {
        provider.iter().try_for_each(|provider| provider.check(&model, &[]))?;
        let passes = provider.as_ref().map(|on| on.provider).unwrap_or_default().suit(engine.suit(passes), &model);
        suit_engine(&mut model, engine, &passes, host)?;
        let runner =
            if engine == Engine::Native {
                let options = exec::Options::default().with_threads(threads.unwrap_or(1));
                Runner::Shared(Arc::new(Plan::new(&model, &options)?))
            } else {
                Runner::InTurn(Mutex::new(engine.load(
                    &model,
                    &SessionOptions { threads, provider: provider.clone(), ..SessionOptions::default() },
                )?))
            };
        Ok(Prepared { model, runner, provider })
    }

    /// The model as it is run.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Which provider ran which nodes in the first run, if a provider was chosen.
    pub fn placement(&self) -> Option<Placement> {
        let Runner::InTurn(session) = &self.runner else { return None };
        session.lock().unwrap_or_else(PoisonError::into_inner).placement().cloned()
    }

    /// A session of a language model that remembers its tokens.
    pub fn decoder(&self) -> Result<Decoder> {
        match &self.runner {
            Runner::Shared(plan) => Decoder::new(Arc::clone(plan)),
            Runner::InTurn(_) => Err(Error::Usage("decoding needs the native engine".into())),
        }
    }

    /// Computes every output. All engines refuse unfit inputs in the same words.
    pub fn run(&self, inputs: &Tensors) -> Result<Tensors> {
        match &self.runner {
            Runner::Shared(plan) => Plan::run(plan, inputs),
            Runner::InTurn(session) => {
                check_feed(&self.model, inputs)?;
                self.provider.iter().try_for_each(|on| on.check(&self.model, std::slice::from_ref(inputs)))?;
                session.lock().unwrap_or_else(PoisonError::into_inner).run(inputs)
            }
        }
    }
}
