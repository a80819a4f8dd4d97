//! `graphwright merge`

use std::path::PathBuf;

use clap::Args;

use super::args::{CheckArgs, SizeArgs};
use super::convert_args::parse_names;
use super::{Console, Status};
use crate::app::jobs::{self, Comparing};
use crate::convert::MergeOptions;
use crate::error::Result;

#[derive(Args)]
#[command(mut_group("CheckArgs", |group| group.requires("verify")))]
#[command(mut_group("SizeArgs", |group| group.requires("verify")))]
pub(super) struct Merge {
    /// The model that runs first
    first: PathBuf,
    /// The model that it feeds
    second: PathBuf,
    /// Feed an output of the first model to an input of the second; an input of the first is shared; may be repeated
    #[arg(long, value_name = "OUT=IN", value_parser = parse_names, required = true)]
    connect: Vec<(String, String)>,
    /// Where to write the result
    #[arg(short, long, value_name = "OUT")]
    pub(super) output: PathBuf,
    /// Keep the connected outputs as outputs
    #[arg(long)]
    keep_outputs: bool,
    /// The opset of the result [default: the newer of the two]
    #[arg(long, value_name = "N")]
    opset: Option<i64>,
    /// Compare the outputs with those of the two models in turn, and write nothing unless they are the same
    #[arg(long)]
    verify: bool,
    #[command(flatten)]
    check: CheckArgs,
    #[command(flatten)]
    sizes: SizeArgs,
}

impl Merge {
    pub(super) fn execute(self, console: &Console) -> Result<Status> {
        let (first, second) = (console.load(&self.first)?, console.load(&self.second)?);
        let comparing: Comparing = &|model| {
            let mut options = self.check.clone().options(model)?;
            self.sizes.clone().apply(&mut options.generated);
            Ok(options)
        };
        let options = MergeOptions { connect: self.connect, keep_outputs: self.keep_outputs, opset: self.opset };
        let job = jobs::Merge { options, verify: self.verify.then_some(comparing), output: Some(self.output) };
        console.conclude(job.run(&first, &second, console)?)
    }
}
