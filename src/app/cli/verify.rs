//! `graphwright verify`

use std::path::PathBuf;

use clap::Args;

use super::args::{CheckArgs, SizeArgs};
use super::provider::ProviderArgs;
use super::{Console, Status};
use crate::check;
use crate::error::{Context, Result};
use crate::runtimes::Engine;

#[derive(Args)]
pub(super) struct Verify {
    /// The model whose outputs count as right
    reference: PathBuf,
    /// The model under test
    candidate: PathBuf,
    /// The model under test is meant to compute in float16, and gets that type's tolerance
    #[arg(long)]
    fp16: bool,
    /// Only note changes to the interface, such as a fixed axis or another order of outputs
    #[arg(long)]
    answers_only: bool,
    #[command(flatten)]
    check: CheckArgs,
    #[command(flatten)]
    sizes: SizeArgs,
    #[command(flatten)]
    provider: ProviderArgs,
}

impl Verify {
    pub(super) fn execute(self, console: &Console) -> Result<Status> {
        let (reference, candidate) = (console.load(&self.reference)?, console.load(&self.candidate)?);
        let mut options = self.check.options(&reference)?;
        options.provider = self.provider.options(&[options.engine.unwrap_or(Engine::Ort)])?;
        (options.fp16, options.answers_only) = (self.fp16, self.answers_only);
        self.sizes.apply(&mut options.generated);
        let both = || format!("{} against {}", self.candidate.display(), self.reference.display());
        let found = check::verify(&reference, &candidate, &options).context(both)?;
        console.report(&found)?;
        Ok(found.verdict.into())
    }
}
