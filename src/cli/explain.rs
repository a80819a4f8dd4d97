//! `graphwright explain`

use std::path::PathBuf;

use clap::Args;

use super::args::PassArgs;
use super::optimize::to_opset;
use super::{Console, Status};
use crate::error::{Context, Result};
use crate::passes::{self, Level, Options};
use crate::report::{Explanation, Question, Run};

#[derive(Args)]
pub(super) struct Explain {
    /// The model, as a binary or in ONNX's text syntax
    model: PathBuf,
    /// Follow a node of the model or of the result, given by its name or an output's; `*` stands for any text
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Show only what this pass did and declined
    #[arg(long, value_name = "NAME")]
    pass: Option<String>,
    /// List every rewrite and near miss, not one of each kind
    #[arg(long)]
    all: bool,
    /// disable, basic, extended or all
    #[arg(long, default_value = "basic")]
    level: Level,
    /// Convert the model to this opset first
    #[arg(long, value_name = "N")]
    opset: Option<i64>,
    #[command(flatten)]
    passes: PassArgs,
}

impl Explain {
    pub(super) fn execute(self, console: &Console) -> Result<Status> {
        let pass = self.pass.as_deref().map(passes::find).transpose()?.cloned();
        let (mut original, options) = (console.load(&self.model)?, self.passes.options(self.level));
        if let Some(opset) = self.opset {
            to_opset(&mut original, opset, &options, console).context(|| self.model.display())?;
        }
        let optimize = |options: &Options| -> Result<_> {
            let mut model = original.clone();
            let record = passes::optimize(&mut model, options).context(|| self.model.display())?;
            Ok((model, record))
        };
        let (optimized, record) = optimize(&options)?;
        record.hints.iter().for_each(|hint| console.tell("hint", hint));

        let could_do_more = self.level < Level::All && options.only.is_empty() && options.stop_after.is_none();
        let highest = Options { level: Level::All, ..options.clone() };
        let at_level_all = (could_do_more && self.node.is_none()).then(|| optimize(&highest)).transpose()?;

        let run = Run { original: &original, optimized: &optimized, options: &options, record: &record };
        let question = Question { pass, node: self.node, shows_all: self.all };
        console.report(&Explanation::new(run, at_level_all.as_ref().map(|(_, record)| record), question)?)?;
        Ok(Status::Yes)
    }
}
