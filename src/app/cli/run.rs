//! `graphwright run`

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;

use super::args::{InputArgs, PassArgs};
use super::provider::ProviderArgs;
use super::{Console, Status};
use crate::app::jobs;
use crate::app::report::RunReport;
use crate::error::{Context, Result};
use crate::files::protect_models;
use crate::inputs;
use crate::passes::Level;
use crate::runtimes::{Engine, SessionOptions};

#[derive(Args)]
pub(super) struct Run {
    /// The model, as a binary or in ONNX's text syntax
    model: PathBuf,
    /// Write the outputs to this .npz file
    #[arg(short, long, value_name = "FILE")]
    pub(super) output: Option<PathBuf>,
    /// Run this many times on one prepared plan
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroUsize,
    /// native, ort or tract
    #[arg(long, default_value = "native")]
    engine: Engine,
    /// Threads for each run
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// How far to optimize first [default: all; basic for tract, which lacks some of the later operators]
    #[arg(long)]
    level: Option<Level>,
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    passes: PassArgs,
    #[command(flatten)]
    provider: ProviderArgs,
}

impl Run {
    pub(super) fn execute(self, console: &Console) -> Result<Status> {
        let provider = self.provider.options(&[self.engine])?;
        self.engine.require()?;
        let mut model = console.load(&self.model)?;
        self.output.iter().try_for_each(|path| protect_models(&model, path))?;
        let place = || self.model.display();
        let inputs = match &self.inputs.file {
            Some(path) => inputs::read_inputs(&model, path)?,
            None => {
                let mut options = self.inputs.generated();
                if let Some(provider) = &provider {
                    inputs::prefer_usual_shapes(&mut options, &model, provider).context(place)?;
                }
                inputs::generate_inputs(&model, &options).context(place)?
            }
        };
        if let Some(provider) = &provider {
            provider.check(&model, std::slice::from_ref(&inputs)).context(place)?;
        }
        let level = self.level.unwrap_or(if self.engine == Engine::Tract { Level::Basic } else { Level::All });
        let passes = self.engine.suit(self.passes.options(level));
        let passes = provider.as_ref().map(|options| options.provider).unwrap_or_default().suit(passes, &model);
        jobs::suit_engine(&mut model, self.engine, &passes, console).context(place)?;
        let options =
            SessionOptions { threads: self.threads.map(NonZeroUsize::get), provider, ..SessionOptions::default() };
        let mut session = self.engine.load(&model, &options).context(place)?;
        if options.provider.is_some() {
            // The first run builds engines and is profiled, so it is not timed.
            session.run(&inputs).context(place)?;
        }

        let (outputs, time) = session.time(&inputs, self.repeat).context(place)?;
        let mut report = RunReport::new(self.engine, self.repeat.get(), time, &outputs);
        report.placement = session.placement().cloned();
        if let Some(path) = &self.output {
            crate::npz::write(path, &outputs)?;
        }
        console.report(&report)?;
        Ok(Status::Yes)
    }
}
