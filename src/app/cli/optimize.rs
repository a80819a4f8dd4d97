//! `graphwright optimize`

use std::path::PathBuf;

use clap::{ArgGroup, Args};

use super::args::{CheckArgs, PassArgs};
use super::convert_args::{HalfArgs, InterfaceArgs};
use super::tune_args::TuneArgs;
use super::{Console, Status};
use crate::app::jobs::{self, Origin, Study};
use crate::error::Result;
use crate::passes::{Level, Options};

#[derive(Args)]
#[command(mut_group("CheckArgs", |group| group.requires("comparing")))]
#[command(group = ArgGroup::new("comparing").args(["verify", "tune", "fp16", "dynamic_batch"]).multiple(true))]
#[command(group = ArgGroup::new("checking").args(["verify", "prove"]).multiple(true))]
pub(super) struct Optimize {
    /// The model, as a binary or in ONNX's text syntax
    model: PathBuf,
    /// Where to write the result; it may be the model itself
    #[arg(short, long, value_name = "OUT")]
    pub(super) output: PathBuf,
    /// disable, basic, extended or all; beyond basic the result needs ONNX Runtime's operators
    #[arg(long, default_value = "basic")]
    level: Level,
    /// Convert to this version of ONNX's operator set first, from 7 up; a newer one lets `basic` fuse more
    #[arg(long, value_name = "N")]
    opset: Option<i64>,
    /// Compare the outputs with the original's; unless they are the same, write nothing and find the rewrite at fault
    #[arg(long)]
    verify: bool,
    /// Check each rewrite by itself, for all values and sizes where that can be done; if one is refuted, write no model
    #[arg(long)]
    prove: bool,
    #[command(flatten)]
    passes: PassArgs,
    #[command(flatten)]
    pub(super) tune: TuneArgs,
    #[command(flatten)]
    interface: InterfaceArgs,
    #[command(flatten)]
    half: HalfArgs,
    #[command(flatten)]
    check: CheckArgs,
    #[command(flatten)]
    pub(super) study: StudyArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Looking into the run")]
pub(super) struct StudyArgs {
    /// Write the graph as text after each pass, into this folder
    #[arg(long, value_name = "DIR")]
    dump: Option<PathBuf>,
    /// If --verify or --prove fails, write the smallest golden case that shows the fault
    #[arg(long, value_name = "FILE", requires = "checking")]
    pub(super) save_case: Option<PathBuf>,
}

impl Optimize {
    pub(super) fn execute(self, console: &Console) -> Result<Status> {
        let job = jobs::Optimize {
            interface: self.interface.into(),
            opset: self.opset,
            passes: Options { prove: self.prove, ..self.passes.options(self.level) },
            max_loss: self.half.max_loss,
            half: self.half.options(),
            tune: self.tune.job()?,
            verify: self.verify,
            comparing: &|model| self.check.clone().options(model),
            study: Study { dump: self.study.dump, save_case: self.study.save_case },
            output: Some(self.output),
        };
        console.conclude(job.run(console.load(&self.model)?, Origin(Some(&self.model)), console)?)
    }
}
