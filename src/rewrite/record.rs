//! The driver's record of what fired and what was declined.

use indexmap::IndexMap;

use super::Fate;
use super::choices::Offer;
use crate::ir::{NodeId, ValueId};
use crate::prove::{Proof, Refutation, Verdict};

/// Everything that one optimization did and declined to do. Its ids refer to the optimized model,
/// in which removed nodes stay readable.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Record {
    /// The applied patches, in order.
    pub rewrites: Vec<Rewrite>,
    /// The near misses that remain in the final graph.
    pub declines: Vec<Decline>,
    /// Advice on what would let the optimizer do more.
    pub hints: Vec<String>,
    /// The alternatives that were chosen, and in a survey also those that could be.
    pub(crate) offers: Vec<Offer>,
    /// The rewrite that [proving](crate::prove) found wrong. It was not made, and the run ended there.
    pub refutation: Option<Refutation>,
}

/// One applied patch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rewrite {
    /// The pass that proposed it.
    pub pass: String,
    /// Which of the pass's rules proposed it, from 0.
    pub rule: usize,
    /// The node that the rule was asked about; `None` if it was a constant.
    pub root: Option<NodeId>,
    /// The matched nodes, then those that nothing read any more.
    pub removed: Vec<NodeId>,
    /// The nodes that took their place.
    pub added: Vec<NodeId>,
    /// Each value that lost its readers, with the value that they read instead.
    pub replaced: Vec<(ValueId, ValueId)>,
    /// What became of each removed node, and of the nodes in its subgraphs or in the function that it called.
    pub fates: Vec<Fate>,
    /// Which of the driver's runs made it, from 0. The built-in pipeline has one run for each stage.
    pub stage: usize,
    /// What [proving](crate::prove) says of it, if that was asked for.
    pub verdict: Option<Verdict>,
}

/// The moment at which a pass has made its last rewrite of a stage.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Checkpoint {
    /// The pass.
    pub pass: String,
    /// As [`Rewrite::stage`].
    pub stage: usize,
    /// How many rewrites the pass made in the stage.
    pub rewrites: usize,
    /// How many rewrites all passes have made by then.
    pub after: usize,
}

impl Record {
    /// The verdicts, counted. All counts are 0 unless proving was asked for.
    pub fn proof(&self) -> Proof {
        let mut verdicts = self.rewrites.iter().filter_map(|rewrite| Some((&*rewrite.pass, rewrite.verdict.as_ref()?)));
        Proof::of(&mut verdicts, self.refutation.clone())
    }

    /// Where to stop to see the graph after each pass, in order. The passes of a stage take turns node by node,
    /// so some rewrites of the passes that finish later are done by then too.
    pub fn checkpoints(&self) -> Vec<Checkpoint> {
        let mut found = IndexMap::new();
        for (position, &Rewrite { ref pass, stage, .. }) in self.rewrites.iter().enumerate() {
            let start = || Checkpoint { pass: pass.clone(), stage, rewrites: 0, after: 0 };
            let checkpoint = found.entry((stage, pass)).or_insert_with(start);
            (checkpoint.rewrites, checkpoint.after) = (checkpoint.rewrites + 1, position + 1);
        }
        found.sort_by(|_, a, _, b| a.after.cmp(&b.after));
        found.into_values().collect()
    }
}

/// A pattern that was found and left alone.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Decline {
    /// The pass that found it.
    pub pass: String,
    /// The pattern's root; for a constant, a node that reads it.
    pub node: NodeId,
    /// Why, in the user's terms.
    pub reason: String,
}
