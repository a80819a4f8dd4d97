//! The stages of a plan: making them for new sizes, and keeping a bounded number.
//!
//! When new sizes change only a few nodes of a long stage, as a longer cache does in a decoder, the program is cut
//! around those nodes. From then on the stages between the cuts are found again, and only the few are planned.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use rustc_hash::FxHashMap;

use super::lower::{Settings, lower};
use super::memory::Datum;
use super::program::Program;
use super::stage::Stage;
use super::trace::Trace;
use super::weights::Weights;
use crate::error::Result;

/// How many specializations of one stretch of a program are kept. The oldest makes room.
const MAX_SPECIALIZATIONS: usize = 32;
/// A shorter stage is planned again whole.
const MIN_NODES_TO_CUT: usize = 32;
/// Fewer nodes are not worth a stage of their own.
const MIN_STEADY_NODES: usize = 4;

/// A program's id, and the position of a node in it.
type Start = (usize, usize);

/// The stages made so far, which all sessions of a plan share.
pub(super) struct Stages {
    settings: Settings,
    made: RwLock<FxHashMap<Start, VecDeque<Arc<Stage>>>>,
    /// Locked while a stage is made, so that threads that miss together do the work once.
    planner: Mutex<Planner>,
}

#[derive(Default)]
struct Planner {
    weights: Weights,
    /// Where a stage must start.
    cuts: BTreeSet<Start>,
    #[cfg(test)]
    planned_nodes: usize,
}

impl Stages {
    pub fn new(settings: Settings) -> Stages {
        Stages { settings, made: RwLock::default(), planner: Mutex::default() }
    }

    /// A stage that starts with these nodes, stays within them, and suits the live values.
    pub fn get(&self, program: &Program, nodes: Range<usize>, live: &[Option<Datum>]) -> Result<Arc<Stage>> {
        let (position, start) = (nodes.start, (program.id, nodes.start));
        let fits = |stage: &Stage| stage.end + usize::from(stage.is_blocked) <= nodes.end && stage.suits(live);
        if let Some(stage) = self.find(start, fits) {
            return Ok(stage);
        }
        let mut planner = match self.planner.try_lock() {
            Ok(planner) => planner,
            // Another thread may be making this very stage.
            Err(_) => {
                let planner = self.planner.lock().unwrap_or_else(PoisonError::into_inner);
                if let Some(stage) = self.find(start, fits) {
                    return Ok(stage);
                }
                planner
            }
        };
        let trace = |cuts: &BTreeSet<Start>| {
            let next_cut = cuts.range((program.id, position + 1)..(program.id, nodes.end)).next();
            Trace::new(program, position..next_cut.map_or(nodes.end, |cut| cut.1), live)
        };
        let mut traced = trace(&planner.cuts)?;
        let previous = self.find(start, |_| true);
        let cuts =
            previous.map(|previous| cuts_between(&previous.fingerprints, &traced.fingerprints)).unwrap_or_default();
        if !cuts.is_empty() {
            planner.cuts.extend(cuts.into_iter().map(|offset| (program.id, position + offset)));
            traced = trace(&planner.cuts)?;
        }
        #[cfg(test)]
        {
            planner.planned_nodes += traced.end - position;
        }
        let stage = Arc::new(lower(traced, self.settings, &mut planner.weights));
        let mut made = self.made.write().unwrap_or_else(PoisonError::into_inner);
        let specializations = made.entry(start).or_default();
        specializations.push_front(Arc::clone(&stage));
        specializations.truncate(MAX_SPECIALIZATIONS);
        Ok(stage)
    }

    /// The newest stage of this kind.
    fn find(&self, start: Start, is_wanted: impl Fn(&Stage) -> bool) -> Option<Arc<Stage>> {
        let made = self.made.read().unwrap_or_else(PoisonError::into_inner);
        made.get(&start)?.iter().find(|stage| is_wanted(stage)).cloned()
    }

    /// How many nodes have been planned, and how many stages are kept.
    #[cfg(test)]
    pub fn effort(&self) -> (usize, usize) {
        (self.planner.lock().unwrap().planned_nodes, self.made.read().unwrap().values().map(VecDeque::len).sum())
    }
}

/// The borders of the long runs of nodes that two traces saw alike, if those are most of the nodes.
fn cuts_between(before: &[u64], after: &[u64]) -> Vec<usize> {
    if before.len() != after.len() || after.len() < MIN_NODES_TO_CUT {
        return Vec::new();
    }
    let is_steady: Vec<bool> = before.iter().zip(after).map(|(before, after)| before == after).collect();
    let (mut cuts, mut start, mut steady) = (Vec::new(), 0, 0);
    for run in is_steady.chunk_by(bool::eq) {
        if run[0] && run.len() >= MIN_STEADY_NODES {
            cuts.extend([start, start + run.len()]);
            steady += run.len();
        }
        start += run.len();
    }
    cuts.retain(|&cut| 2 * steady > after.len() && (1..after.len()).contains(&cut));
    cuts
}
