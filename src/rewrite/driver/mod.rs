//! Running rules until none has anything left to propose.

mod ask;
mod carry_out;

use rustc_hash::FxHashSet;

use super::choices::Offers;
use super::effort::Effort;
use super::exposure::Exposure;
use super::roster::Roster;
use super::worklist::{Site, Worklist};
use super::{Pass, Record, Settings, Watcher, keep};
use crate::error::Result;
use crate::infer::{Facts, Sensitivity};
use crate::ir::Model;
use crate::prove::Memory;

/// Rewrites allowed for each node and constant of the model, counting inlined ones. Real models use about one.
const FUEL_PER_SITE: usize = 64;

/// Edits one model on behalf of rules.
pub(crate) struct Driver<'m> {
    model: &'m mut Model,
    facts: Facts,
    sensitivity: Sensitivity,
    /// How many rewrites had been made when the sensitivity was last worked out afresh.
    analysed_at: usize,
    settings: Settings,
    kept: keep::Kept,
    record: Record,
    stage: usize,
    grown: i64,
    effort: Effort,
    exposure: Exposure,
    tested: Memory,
    offers: Offers,
    fuel: usize,
    /// The passes that have nothing to propose for the model as it is now.
    settled: FxHashSet<String>,
    watcher: Option<Watcher<'m>>,
}

impl<'m> Driver<'m> {
    /// Infers the model's facts, and changes nothing yet.
    pub fn new(model: &'m mut Model, settings: Settings) -> Driver<'m> {
        let fuel = FUEL_PER_SITE * (model.node_capacity() + model.value_capacity() + 16);
        let (facts, effort) = (Facts::of(model), Effort::of(model, settings.growth_budget));
        let (kept, record) = (keep::Kept::of(model, &settings.keep), Record::default());
        Driver {
            sensitivity: Sensitivity::of(model, &facts),
            analysed_at: 0,
            model,
            facts,
            settings,
            kept,
            record,
            stage: 0,
            grown: 0,
            effort,
            exposure: Exposure::default(),
            tested: Memory::default(),
            offers: Offers::default(),
            fuel,
            settled: FxHashSet::default(),
            watcher: None,
        }
    }

    /// Shows the model to `watcher` before and after each rewrite.
    pub(crate) fn watch(&mut self, watcher: Watcher<'m>) {
        self.watcher = Some(watcher);
    }

    /// Runs passes together until none of them fires. At each node, earlier passes go first.
    ///
    /// # Errors
    /// Names the passes that undo each other, if they never come to rest, or the rule that failed.
    pub fn run(&mut self, passes: &[&Pass]) -> Result<()> {
        // The worklist follows edits to their neighbours, but a long pattern can be completed by an edit
        // far from its root. Only a whole sweep without a change proves that nothing is left.
        while !self.has_stopped() && passes.iter().any(|pass| !self.settled.contains(pass.name())) {
            let before = self.record.rewrites.len();
            self.sweep(passes)?;
            if self.record.rewrites.len() == before {
                self.settled.extend(passes.iter().map(|pass| pass.name().to_owned()));
            } else {
                self.settled.clear();
            }
        }
        self.stage += 1;
        Ok(())
    }

    /// Runs passes again on facts that are inferred from scratch, as a second run would, until that changes nothing.
    /// Facts that follow edits keep what removed nodes had proved, so equal sizes may look different in them.
    pub fn run_on_fresh_facts(&mut self, passes: &[&Pass]) -> Result<()> {
        let mut inferred_at = 0;
        while !self.has_stopped() && inferred_at < self.record.rewrites.len() {
            inferred_at = self.record.rewrites.len();
            self.facts = Facts::of(self.model);
            (self.sensitivity, self.analysed_at) = (Sensitivity::of(self.model, &self.facts), inferred_at);
            self.settled.clear();
            self.run(passes)?;
        }
        Ok(())
    }

    fn has_stopped(&self) -> bool {
        self.record.refutation.is_some()
            || self.settings.stop_after.is_some_and(|limit| self.record.rewrites.len() >= limit)
    }

    /// Makes names unique again, and returns the record with the final facts.
    pub fn finish(mut self) -> (Record, Facts) {
        if !self.record.rewrites.is_empty() {
            self.model.make_names_unique();
        }
        // A sweep that was cut short has not had its last word on any near miss.
        let is_complete = !self.has_stopped();
        self.record.declines.retain(|decline| is_complete && !self.model[decline.node].is_removed());
        self.record.offers = self.offers.into_inner().into_values().collect();
        (self.record, self.facts)
    }

    fn sweep(&mut self, passes: &[&Pass]) -> Result<()> {
        let passes: Vec<&Pass> = passes.iter().copied().filter(|pass| !self.settled.contains(pass.name())).collect();
        self.record.declines.retain(|decline| passes.iter().all(|pass| pass.name() != decline.pass));
        // Rewrites remove reasons to keep bits, which an update does not notice.
        if std::mem::replace(&mut self.analysed_at, self.record.rewrites.len()) != self.analysed_at {
            self.sensitivity = Sensitivity::of(self.model, &self.facts);
        }
        let mut roster = Roster::of(&passes);
        let mut worklist = Worklist::of(self.model);
        self.exposure = Exposure::of(self.model, &self.facts);
        while !self.has_stopped()
            && let Some((site, is_stale)) = worklist.pop(self.model)
        {
            crate::support::interrupt::check()?;
            if let Site::Node(node) = site
                && is_stale
                && self.facts.update(self.model, node)
            {
                for &output in self.model[node].outputs().iter().flatten() {
                    self.model[output].uses().iter().for_each(|&reader| worklist.push_stale(self.model, reader));
                }
            }
            if let Some((author, approved)) = self.ask(&mut roster, site)? {
                self.carry_out(author, approved, &mut worklist)?;
            }
        }
        Ok(())
    }
}
