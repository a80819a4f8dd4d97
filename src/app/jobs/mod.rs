//! What the commands do, apart from their flags and their printing. The Python package runs the same jobs.

mod draw;
mod explain;
mod half_budget;
mod interface;
mod look;
mod merge;
mod optimize;
mod prepare;
mod quantize;
mod repair;
mod study;
mod tune;

use std::fmt::Display;
use std::path::Path;

use serde::Serialize;

pub use draw::Draw;
pub use explain::Explain;
pub use interface::Interface;
pub use look::{Inspect, bench, diff, list_passes};
pub use merge::Merge;
pub use optimize::Optimize;
pub use prepare::Prepared;
pub(crate) use prepare::suit_engine;
pub use quantize::{Quantize, QuantizeFlags};
pub use repair::Repair;
pub use study::Study;
pub use tune::Tune;

use crate::app::report::{self, LevelsReport};
use crate::check::{self, LevelsOptions, Verdict, VerifyOptions};
use crate::convert::{self, OpsetChange};
use crate::error::Result;
use crate::files::{self, Staged};
use crate::ir::Model;
use crate::target;
use crate::target::{BlockSize, Evidence};
use crate::target::{Consequence, Portability, Target};
use crate::{Saved, passes};

/// Whoever asked for a job, and hears what it has to say on the way.
pub trait Host {
    /// Takes a `warning`, a `hint` or a `note`.
    fn tell(&self, kind: &str, message: &dyn Display);

    /// Starts a count of steps, which is told how many are done, and of how many.
    fn progress(&self) -> Box<dyn FnMut(usize, usize)> {
        Box::new(|_, _| {})
    }
}

/// How to compare answers with a model's. The model is the one that is left once its interface has been changed.
pub type Comparing<'a> = &'a dyn Fn(&Model) -> Result<VerifyOptions>;

/// A result that people and programs can read.
pub trait Report {
    /// The text, or else the JSON.
    fn render(&self, json: bool) -> Result<String>;
}

impl<T: Display + Serialize> Report for T {
    fn render(&self, json: bool) -> Result<String> {
        report::render(self, json)
    }
}

/// What a job that rewrites a model leaves.
pub struct Outcome {
    /// The result. It has been written, if a path was given and no check has failed.
    pub model: Model,
    /// The verdict on its answers, if one was asked for or a conversion has changed them.
    pub verdict: Option<Verdict>,
    /// What was done.
    pub report: Box<dyn Report>,
}

/// The file that a model came from, if any, which errors about the model then name.
#[derive(Clone, Copy)]
pub struct Origin<'a>(pub Option<&'a Path>);

impl Origin<'_> {
    fn blame<T>(self, result: Result<T>) -> Result<T> {
        let Some(path) = self.0 else { return result };
        result.map_err(|error| error.at(path.display()))
    }
}

/// Sets the four levels of a model side by side.
pub fn levels(model: &Model, options: &LevelsOptions) -> Result<impl Report + use<>> {
    Ok(LevelsReport { levels: check::levels(model, options)? })
}

fn to_opset(model: &mut Model, opset: i64, options: &passes::Options, host: &dyn Host) -> Result<OpsetChange> {
    // An older opset may need as a constant what is so far an input with a default.
    if options.freeze_initializers {
        model.freeze_defaults();
    }
    let change = convert::to_opset(model, opset)?;
    change.warnings.iter().for_each(|warning| host.tell("warning", warning));
    Ok(change)
}

/// Undoes a blocked layout that a named target does not run, which no pass can do.
fn suit_layout(model: &mut Model, options: &passes::Options, host: &dyn Host) -> Result<bool> {
    if options.target == Target::Any {
        return Ok(false);
    }
    let size = convert::undo_layout(model, options.target, options.block_size)?;
    size.iter().for_each(|&size| warn_if_guessed(size, host));
    Ok(size.is_some())
}

/// Says what a named target still lacks in a result.
fn tell_of_gaps(found: &Portability, host: &dyn Host) {
    let advice = format!("`graphwright portable --target {}` lists the nodes", found.target);
    for (consequence, fate) in [(Consequence::Fails, "will not run"), (Consequence::FallsBack, "falls back to the CPU")]
    {
        let mut gaps = found.gaps.iter().filter(|gap| gap.consequence == consequence);
        let Some(first) = gaps.next() else { continue };
        let more = if gaps.next().is_some() { ", and there is more" } else { "" };
        host.tell("warning", &format!("the result {fate}: {}{more}; {advice}", first.reason));
    }
}

fn save(model: &Model, path: &Path, host: &dyn Host) -> Result<Saved> {
    commit(files::stage(model, path)?, host)
}

fn commit(staged: Staged<'_>, host: &dyn Host) -> Result<Saved> {
    let saved = staged.commit()?;
    saved.warnings.iter().for_each(|warning| host.tell("warning", warning));
    Ok(saved)
}

/// The model to check: the one in the bytes that are about to be put in place, if there are any.
fn as_written(model: &Model, staged: Option<&Staged<'_>>) -> Result<Model> {
    staged.map_or_else(|| Ok(model.clone()), Staged::load)
}

/// Notes a blocked model's block size in it, and warns if nothing but this CPU tells the size.
fn settle_block_size(model: &mut Model, size: BlockSize, host: &dyn Host) -> Result<()> {
    warn_if_guessed(size, host);
    target::record_block_size(model, size)
}

fn warn_if_guessed(size: BlockSize, host: &dyn Host) {
    if size.evidence == Evidence::ThisCpu {
        host.tell("warning", &format!("the model is read in {size}"));
    }
}

/// Whether a result may be written.
fn has_passed(verdict: Option<Verdict>) -> bool {
    verdict.is_none_or(|verdict| verdict == Verdict::Same)
}
