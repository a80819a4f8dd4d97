//! `graphwright portable`

use std::path::PathBuf;

use clap::Args;

use super::args::CheckArgs;
use super::{Console, Status};
use crate::app::jobs::{Comparing, Origin, Repair};
use crate::check;
use crate::error::Result;

#[derive(Args)]
#[command(mut_group("CheckArgs", |group| group.requires("verify")))]
pub(super) struct Portable {
    /// The model, as a binary or in ONNX's text syntax
    model: PathBuf,
    /// Expand ONNX Runtime's operators and undo its layout; write nothing unless the result is standard
    #[arg(long, requires = "output")]
    fix: bool,
    /// Where to write the standard model; it may be the model itself
    #[arg(short, long, value_name = "OUT", requires = "fix")]
    pub(super) output: Option<PathBuf>,
    /// The channels per block on the CPU that wrote a blocked model: 8 for AVX2, 16 for AVX-512
    #[arg(long, value_name = "N", requires = "fix")]
    block_size: Option<usize>,
    /// Compare the result's outputs with the model's, and write nothing unless they are the same
    #[arg(long, requires = "fix")]
    verify: bool,
    #[command(flatten)]
    check: CheckArgs,
}

impl Portable {
    pub(super) fn execute(self, console: &Console) -> Result<Status> {
        let model = console.load(&self.model)?;
        if self.fix {
            let comparing: Comparing = &|model| self.check.clone().options(model);
            let job =
                Repair { block_size: self.block_size, verify: self.verify.then_some(comparing), output: self.output };
            return console.conclude(job.run(model, Origin(Some(&self.model)), console)?);
        }
        let found = check::portability(&model);
        console.report(&found)?;
        Ok(if found.portable { Status::Yes } else { Status::No })
    }
}
