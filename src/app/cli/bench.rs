//! `graphwright bench`

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::args::{InputArgs, PassArgs};
use super::provider::ProviderArgs;
use super::{Console, Status};
use crate::app::jobs;
use crate::bench::BenchOptions;
use crate::error::Result;
use crate::inputs;
use crate::passes::Level;
use crate::runtimes::Engine;

#[derive(Args)]
pub(super) struct Bench {
    /// The models; each after the first is compared with the first, at the same level
    #[arg(required = true)]
    models: Vec<PathBuf>,
    /// The levels to time, beside the baseline `disable`
    #[arg(long, value_name = "A,B", value_delimiter = ',', default_value = "all")]
    level: Vec<Level>,
    /// Any of native, ort and tract
    #[arg(long, value_name = "A,B", value_delimiter = ',', default_value = "native")]
    engine: Vec<Engine>,
    /// Have ort and tract optimize the original at each level themselves, rather than run our result as written
    #[arg(long)]
    engine_optimizes: bool,
    /// Sizes for the first axis of the inputs
    #[arg(long, value_name = "A,B", value_delimiter = ',', conflicts_with = "inputs")]
    batch: Vec<NonZeroUsize>,
    /// Threads for each run
    #[arg(long, value_name = "N", default_value = "1")]
    threads: NonZeroUsize,
    /// How many times each row is measured
    #[arg(long, value_name = "N", default_value = "9")]
    rounds: NonZeroUsize,
    /// The milliseconds that one measurement runs for
    #[arg(long, value_name = "MS", default_value_t = 100)]
    round_time: u64,
    /// Also give time and GFLOP/s for each node, on the native engine
    #[arg(long)]
    profile: bool,
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    passes: PassArgs,
    #[command(flatten)]
    provider: ProviderArgs,
}

impl Bench {
    pub(super) fn execute(self, console: &Console) -> Result<Status> {
        let load = |path: &PathBuf| Ok((path.display().to_string(), console.load(path)?));
        let models: Vec<_> = self.models.iter().map(load).collect::<Result<_>>()?;
        let options = BenchOptions {
            levels: self.level,
            provider: self.provider.options(&self.engine)?,
            engines: self.engine,
            engine_optimizes: self.engine_optimizes,
            batches: self.batch.into_iter().map(NonZeroUsize::get).collect(),
            threads: self.threads,
            rounds: self.rounds,
            round_time: Duration::from_millis(self.round_time),
            profile: self.profile,
            given: self.inputs.file.as_deref().map(|path| inputs::read_inputs(&models[0].1, path)).transpose()?,
            generated: self.inputs.generated(),
            passes: self.passes.options(Level::Disable),
        };
        console.report(&jobs::bench(&models, &options, console)?)?;
        Ok(Status::Yes)
    }
}
