//! `graphwright portable`

use std::path::PathBuf;

use clap::Args;

use super::args::CheckArgs;
use super::{Console, Status};
use crate::app::jobs::{Comparing, Origin, Repair};
use crate::error::Result;
use crate::target::{Target, portability_to};

#[derive(Args)]
#[command(mut_group("CheckArgs", |group| group.requires("verify")))]
pub(super) struct Portable {
    /// The model, as a binary or in ONNX's text syntax
    model: PathBuf,
    /// Check against one runtime: ort-cpu, ort-cuda, ort-web, tensorrt, coreml, openvino, opencv, tract or native
    #[arg(long, value_name = "RUNTIME", default_value = "any")]
    target: Target,
    /// Decompose what is not standard, or what the target lacks; write nothing unless the result is portable
    #[arg(long, requires = "output")]
    fix: bool,
    /// Where to write the result; it may be the model itself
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
            let job = Repair {
                target: self.target,
                block_size: self.block_size,
                verify: self.verify.then_some(comparing),
                output: self.output,
            };
            return console.conclude(job.run(model, Origin(Some(&self.model)), console)?);
        }
        let found = portability_to(&model, self.target);
        console.report(&found)?;
        Ok(if found.portable { Status::Yes } else { Status::No })
    }
}
