//! Optimizing in order to tell what happened.

use super::{Host, Origin, suit_layout, to_opset};
use crate::app::report::{Explanation, Question, Run};
use crate::error::Result;
use crate::ir::Model;
use crate::passes::{self, Level, Options};

/// The job of `explain`.
pub struct Explain {
    /// The opset to convert to first.
    pub opset: Option<i64>,
    /// Which passes run.
    pub passes: Options,
    /// The node to follow.
    pub node: Option<String>,
    /// The one pass to tell of.
    pub pass: Option<String>,
    /// Whether the text lists every rewrite and near miss.
    pub shows_all: bool,
}

impl Explain {
    /// Does the job.
    pub fn run(self, mut original: Model, origin: Origin, host: &dyn Host) -> Result<Explanation> {
        let options = &self.passes.for_opset(self.opset);
        let pass = self.pass.map(|name| options.find_pass(&name).cloned()).transpose()?;
        origin.blame(suit_layout(&mut original, options, host))?;
        if let Some(opset) = self.opset {
            origin.blame(to_opset(&mut original, opset, options, host))?;
        }
        let optimize = |options: &Options| -> Result<_> {
            let mut model = original.clone();
            let record = origin.blame(passes::optimize(&mut model, options))?;
            Ok((model, record))
        };
        let (optimized, record) = optimize(options)?;
        record.hints.iter().for_each(|hint| host.tell("hint", hint));

        let could_do_more = options.level < Level::All && options.only.is_empty() && options.stop_after.is_none();
        let highest = Options { level: Level::All, prove: false, ..options.clone() };
        let at_level_all = (could_do_more && self.node.is_none()).then(|| optimize(&highest)).transpose()?;

        let run = Run { original: &original, optimized: &optimized, options, record: &record };
        let question = Question { pass, node: self.node, shows_all: self.shows_all };
        Explanation::new(run, at_level_all.as_ref().map(|(_, record)| record), question)
    }
}
