//! Finding the rewrite that changed a model's outputs.
//!
//! Optimizing is deterministic, so a run that stops after `n` rewrites gives the very graph that the full run passed
//! through. A binary search over `n` finds a rewrite before which the outputs are right, and after which they are not.

mod probe;
mod reduce;

use serde::Serialize;

use super::{Baseline, Difference, Verdict, VerifyOptions};
use crate::error::Result;
use crate::ir::{Model, NodeId};
use crate::passes;
use crate::rewrite::Rewrite;

/// The rewrite with which a model's outputs go wrong.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Bisection {
    /// Its number, from 1. Stopping after one rewrite fewer gives the right answers.
    pub rewrite: usize,
    /// The rewrites of the whole run.
    pub rewrites: usize,
    /// The pass that made it.
    pub pass: String,
    /// The nodes that it removed.
    pub removed: Vec<String>,
    /// The nodes that it added.
    pub added: Vec<String>,
    /// What is wrong with the model just after it.
    pub fault: String,
    /// The first tensor that it changes, unless the model no longer runs.
    pub tensor: Option<ChangedTensor>,
    /// The text of a golden case with the fewest nodes that were found to show the fault.
    pub case: Option<String>,
}

/// A tensor before and after one rewrite. For a rewrite in a subgraph, it is an output of the node around it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ChangedTensor {
    /// Its name before the rewrite.
    pub name: String,
    /// How far it moves.
    pub difference: Difference,
}

impl Bisection {
    /// The rewrite and the tensor, on one line each.
    pub fn summary(&self) -> String {
        let list = |nodes: &[String]| match nodes.len() {
            0 => "nothing".into(),
            1..=4 => nodes.join(", "),
            count => format!("{} and {} more", nodes[..3].join(", "), count - 3),
        };
        let Bisection { rewrite, rewrites, pass, .. } = self;
        let (removed, added) = (list(&self.removed), list(&self.added));
        let tensor = match &self.tensor {
            Some(ChangedTensor { name, difference: Difference { size, detail } }) => {
                format!("The first tensor that differs is `{name}`, by {size:.1e} ({detail})")
            }
            None => format!("After it: {}", self.fault),
        };
        format!(
            "The outputs change with rewrite #{rewrite} of {rewrites}: {pass} replaces {removed} by {added}. {tensor}"
        )
    }
}

/// The graph on either side of one rewrite.
struct Suspect<'a> {
    before: &'a Model,
    after: &'a Model,
    rewrite: &'a Rewrite,
}

impl Suspect<'_> {
    /// The node of the main graph that is, or holds, a node from before the rewrite.
    fn outermost(&self, node: NodeId) -> Option<NodeId> {
        self.before.enclosing_node(node, self.before.main())
    }

    /// The node of the main graph in whose subgraphs the rewrite takes place.
    fn host(&self) -> Option<NodeId> {
        let graph = match self.rewrite.root {
            Some(root) => self.before[root].graph(),
            None => self.before[self.rewrite.replaced.first()?.0].graph(),
        };
        self.outermost(self.before[graph].parent()?)
    }
}

/// Finds the rewrite with which optimizing changes a model's outputs, or makes it fail to run. It returns `None` if
/// the outputs hold, or if they differ without any rewrite.
pub fn bisect(model: &Model, options: &passes::Options, verify: &VerifyOptions) -> Result<Option<Bisection>> {
    let replay = |stop_after: Option<usize>| -> Result<_> {
        let mut state = model.clone();
        let record = passes::optimize(&mut state, &passes::Options { stop_after, ..options.clone() })?;
        Ok((state, record))
    };
    let verify = verify.after(options);
    let mut baseline = Baseline::new(model, &verify)?;
    let (last, record) = replay(options.stop_after)?;
    let Some(mut fault) = Fault::of(&mut baseline, &last) else { return Ok(None) };
    let (mut before, mut after) = (replay(Some(0))?.0, last);
    if Fault::of(&mut baseline, &before).is_some() {
        return Ok(None);
    }
    let (mut right, mut wrong) = (0, record.rewrites.len());
    while wrong - right > 1 {
        let middle = right.midpoint(wrong);
        let (state, _) = replay(Some(middle))?;
        match Fault::of(&mut baseline, &state) {
            Some(found) => (wrong, after, fault) = (middle, state, found),
            None => (right, before) = (middle, state),
        }
    }

    let Some(rewrite) = record.rewrites.get(right) else { return Ok(None) };
    let suspect = Suspect { before: &before, after: &after, rewrite };
    let probe = probe::Probe { baseline: &baseline, inputs: &baseline.samples[fault.sample].inputs };
    Ok(Some(Bisection {
        rewrite: wrong,
        rewrites: record.rewrites.len(),
        pass: rewrite.pass.clone(),
        removed: rewrite.removed.iter().map(|&node| before.describe(node)).collect(),
        added: rewrite.added.iter().map(|&node| after.describe(node)).collect(),
        fault: fault.summary,
        tensor: probe.changed_tensor(&suspect),
        case: reduce::Reducer { suspect: &suspect, probe: &probe, options }.smallest_case()?,
    }))
}

/// What is wrong with a model, and on which of the baseline's samples.
struct Fault {
    summary: String,
    sample: usize,
}

impl Fault {
    fn of(baseline: &mut Baseline, model: &Model) -> Option<Fault> {
        let found = match baseline.check(model) {
            Ok(found) => found,
            Err(error) => return Some(Fault { summary: error.to_string(), sample: 0 }),
        };
        let differs = |trial: &super::Trial| trial.outputs.iter().any(|output| output.verdict == Verdict::Different);
        // The trials end at the first sample that the model refuses.
        let sample =
            found.trials.iter().position(differs).unwrap_or(found.trials.len()).min(baseline.samples.len() - 1);
        (found.verdict == Verdict::Different).then(|| Fault { summary: found.summary(), sample })
    }
}
