//! The nodes of a model that a target does not run itself.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Serialize;

use super::{Consequence, Lack, Mark, Target, Usage};
use crate::infer::Facts;
use crate::ir::{Model, NodeId, UNLISTED_SINCE};

/// The nodes of one operator that a target lacks for one reason.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Gap {
    /// The operator. A name outside the default domain starts with its domain.
    pub operator: String,
    /// What becomes of the nodes.
    pub consequence: Consequence,
    /// What the runtime lacks, as in `OpenCV 5.1.0 has no Conv for double`.
    pub reason: String,
    /// The names of the nodes.
    pub nodes: Vec<String>,
}

/// A target's answer for every node, in subgraphs and local functions too.
#[derive(Default)]
pub(crate) struct Survey {
    pub lacking: Vec<(NodeId, Lack)>,
    /// The operators that run with a reservation.
    marked: BTreeMap<String, Mark>,
}

impl Survey {
    pub fn of(model: &Model, target: Target) -> Survey {
        let mut survey = Survey::default();
        if target == Target::Any {
            return survey;
        }
        // In the oldest files every weight is listed as an input, and is a constant all the same.
        let mut model = Cow::Borrowed(model);
        if model.header.ir_version < UNLISTED_SINCE {
            model.to_mut().freeze_defaults();
        }
        let (model, facts) = (&*model, Facts::of(&model));
        for node in model.all_nodes().into_iter().filter(|&node| model.function(model[node].op()).is_none()) {
            match target.support(&Usage::of(model, &facts, node)) {
                Ok(mark) => survey.marked.extend(mark.map(|mark| (model[node].op().to_string(), mark))),
                Err(lack) => survey.lacking.push((node, lack)),
            }
        }
        survey
    }

    /// The lacking nodes in groups, those that fail first.
    pub(super) fn gaps(&self, model: &Model) -> Vec<Gap> {
        let mut gaps = BTreeMap::new();
        for (node, Lack { consequence, reason }) in &self.lacking {
            let operator = model[*node].op().to_string();
            let gap = || Gap { operator, consequence: *consequence, reason: reason.clone(), nodes: Vec::new() };
            gaps.entry((consequence, reason)).or_insert_with(gap).nodes.push(model.label(*node).into());
        }
        gaps.into_values().collect()
    }

    /// What the table cannot promise, in sentences.
    pub(super) fn reservations(&self, target: Target) -> impl Iterator<Item = String> {
        let kinds = [(Mark::Partly, "runs only some forms of"), (Mark::Untried, "was not tried on")];
        kinds.into_iter().filter_map(move |(kind, verb)| {
            let names: Vec<&str> =
                self.marked.iter().filter(|(_, mark)| **mark == kind).map(|(op, _)| op.as_str()).collect();
            (!names.is_empty()).then(|| format!("{} {verb} {}.", target.runtime(), names.join(", ")))
        })
    }
}
