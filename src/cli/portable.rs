//! `graphwright portable`

use std::path::PathBuf;

use clap::Args;

use super::args::CheckArgs;
use super::{Console, Status};
use crate::check::{self, Census};
use crate::convert::{self, StandardOptions};
use crate::error::{Context, Result};
use crate::ir::Model;
use crate::report::RepairReport;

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
    output: Option<PathBuf>,
    /// The channels per block on the CPU that wrote a blocked model: 8 for AVX2, 16 for AVX-512
    #[arg(long, value_name = "N", requires = "fix")]
    block_size: Option<usize>,
    /// Compare the result's answers with the model's, and write nothing unless they are the same
    #[arg(long, requires = "fix")]
    verify: bool,
    #[command(flatten)]
    check: CheckArgs,
}

impl Portable {
    pub(super) fn execute(mut self, console: &Console) -> Result<Status> {
        let model = console.load(&self.model)?;
        if let Some(output) = self.output.take() {
            return self.fix(model, output, console);
        }
        let found = check::portability(&model);
        console.report(&found)?;
        Ok(if found.portable { Status::Yes } else { Status::No })
    }

    fn fix(self, mut original: Model, output: PathBuf, console: &Console) -> Result<Status> {
        let place = || self.model.display();
        let mut model = original.clone();
        let options = StandardOptions { block_size: self.block_size, ..StandardOptions::default() };
        let repair = convert::to_standard(&mut model, &options).context(place)?;
        if let Some(size) = repair.block_size {
            convert::record_block_size(&mut original, size)?;
            console.warn_if_assumed(size);
        }
        let verification = match self.verify {
            true => Some(check::verify(&original, &model, &self.check.options(&original)?).context(place)?),
            false => None,
        };
        let status = verification.as_ref().map_or(Status::Yes, |found| found.verdict.into());
        let [nodes_before, nodes_after] = [&original, &model].map(|model| Census::of(model).nodes);
        let mut report = RepairReport { repair, nodes_before, nodes_after, verification, written: None, bytes: 0 };
        if status == Status::Yes {
            let saved = crate::save(&model, &output)?;
            saved.warnings.iter().for_each(|warning| console.tell("warning", warning));
            (report.written, report.bytes) = (Some(output.display().to_string()), saved.bytes + saved.data_bytes);
        }
        console.report(&report)?;
        Ok(status)
    }
}
