//! Running rules until none has anything left to propose.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::apply::{Applied, apply};
use super::checks::{Approved, approve};
use super::choices::{Choices, Offers};
use super::effort::Effort;
use super::exposure::Exposure;
use super::level::Level;
use super::proving::{Moment, Proving};
use super::roster::{Author, Roster};
use super::worklist::{Site, Worklist};
use super::{Decline, Event, Miss, Node, Pass, Record, Rewrite, Value, Watcher, keep};
use crate::error::{Context as _, Error, Result};
use crate::infer::{Facts, Sensitivity};
use crate::ir::{Model, NodeId};
use crate::prove::{Finding, Memory};
use crate::target::Target;

/// Rewrites allowed for each node and constant of the model, counting inlined ones. Real models use about one.
const FUEL_PER_SITE: usize = 64;

/// Local functions that call each other twice double the graph at each level.
const MAX_NODES: usize = 20_000_000;

/// The user's choices that rules and their checks depend on.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    /// The bytes of constants that rewriting may add, in one rewrite and on balance.
    pub growth_budget: u64,
    /// The channels per block of the NCHWc layout; `None` takes this CPU's.
    pub block_size: Option<usize>,
    /// Nodes that no patch may remove, and whose outputs keep their names.
    pub keep: Vec<NodeId>,
    /// Makes no more than this many rewrites.
    pub stop_after: Option<usize>,
    /// Whether the user vouches that integer inputs used as attention masks hold only 0 and 1.
    pub binary_masks: bool,
    /// Whether the user vouches that no batch or sequence that they pass is empty.
    pub nonempty_inputs: bool,
    /// The level of the run, which promises less of the result the higher it is.
    pub level: Level,
    /// Where the result will run.
    pub target: Target,
    /// Whether the user has asked for standard operators that some runtimes lack.
    pub uncommon_operators: bool,
    /// Whether the user has chosen the passes by name, and not by level.
    pub names_passes: bool,
    /// The alternatives to apply.
    pub choices: Choices,
    /// Whether to record the alternatives that are not chosen too.
    pub surveys: bool,
    pub proving: Proving,
}

impl Settings {
    /// Whether the run keeps the promises of level `basic`.
    pub fn is_basic(&self) -> bool {
        self.level <= Level::Basic
    }
}

/// What rules and checks may read.
pub(super) struct Context<'a> {
    pub model: &'a Model,
    pub facts: &'a Facts,
    pub sensitivity: &'a Sensitivity,
    pub settings: &'a Settings,
    pub kept: &'a keep::Kept,
    pub opset: i64,
    /// The bytes of constants added so far, less those freed.
    pub grown: i64,
    pub effort: &'a Effort,
    pub exposure: &'a Exposure,
    pub offers: &'a Offers,
}

impl Context<'_> {
    pub fn version(&self, domain: &str) -> Option<i64> {
        if domain.is_empty() { Some(self.opset) } else { self.model.header.opsets.version(domain) }
    }

    /// The version that a domain has, or will have once a patch imports it.
    pub fn version_or_first(&self, domain: &str) -> i64 {
        self.version(domain).unwrap_or(1)
    }
}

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

    /// The first patch for a site that passes the checks. Refusals on the way are recorded.
    fn ask<'p>(&mut self, roster: &mut Roster<'p>, site: Site) -> Result<Option<(Author<'p>, Approved)>> {
        let model = &*self.model;
        let (facts, settings, kept) = (&self.facts, &self.settings, &self.kept);
        let context = &Context {
            model,
            facts,
            sensitivity: &self.sensitivity,
            settings,
            kept,
            opset: model.opset(),
            grown: self.grown,
            effort: &self.effort,
            exposure: &self.exposure,
            offers: &self.offers,
        };
        let declines = &mut self.record.declines;
        let nearest_node = || match site {
            Site::Node(node) => Some(node),
            Site::Constant(value) => model[value].readers().next(),
        };
        let judge = |author: Author<'p>, answer: super::Answer| {
            let pass = author.pass.name();
            match answer.and_then(|patch| approve(context, author.pass, site, patch)) {
                Ok(approved) => Some(Ok((author, approved))),
                Err(Miss::NoMatch) => None,
                Err(Miss::Declined(reason)) => {
                    declines.extend(nearest_node().map(|node| Decline { pass: pass.into(), node, reason }));
                    None
                }
                Err(Miss::Failed(error)) => {
                    let place = nearest_node().map_or("a constant".into(), |node| model.describe(node));
                    Some(Err(Error::Rule(error).at(format_args!("pass {pass}, at {place}"))))
                }
            }
        };
        let found = match site {
            Site::Constant(id) => roster.ask_about_constant(Value { id, context }, judge),
            Site::Node(id) => roster.ask_about_node(Node { id, context }, judge),
        };
        found.transpose()
    }

    fn carry_out(&mut self, author: Author, approved: Approved, worklist: &mut Worklist) -> Result<()> {
        let (pass, rule) = (author.pass.name(), author.rule);
        let verdict = match self.prove(author.pass, &approved)? {
            Some(Finding::Stands(verdict)) => Some(verdict),
            Some(Finding::Refuted(refutation)) => {
                self.record.refutation = Some(*refutation);
                return Ok(());
            }
            None => None,
        };
        self.fuel = self.fuel.checked_sub(1).ok_or_else(|| self.out_of_fuel())?;
        self.grown += approved.growth;
        let (root, inlines) = (approved.root, approved.patch.inlines());
        if let Some(watcher) = &mut self.watcher {
            let removed: Vec<_> = approved.removal.nodes.iter().copied().collect();
            let reused: Vec<_> = approved.patch.forwarded().collect();
            watcher(self.model, &self.facts, Event::Before { removed: &removed, reused: &reused });
        }
        let first_new_node = self.model.node_capacity();
        let Applied { added, removed, constants, replaced, redirected } =
            apply(self.model, &mut self.facts, approved).context(|| format!("pass {pass}"))?;
        let new_nodes = added.iter().flat_map(|&node| {
            let bodies = self.model[node].op().attributes.graphs();
            bodies.flat_map(|body| self.model.nested_nodes(body)).chain([node])
        });
        self.sensitivity.update(self.model, &self.facts, &new_nodes.collect::<Vec<_>>(), &replaced);
        if inlines {
            self.fuel += FUEL_PER_SITE * (self.model.node_capacity() - first_new_node);
        }
        if self.model.node_capacity() > MAX_NODES {
            return Err(Error::Limit(format!("pass {pass} grew the model past {MAX_NODES} nodes")));
        }

        self.exposure.follow(self.model, &self.facts, &replaced);
        worklist.push_new(&constants, &added);
        redirected.into_iter().for_each(|reader| worklist.push_stale(self.model, reader));
        // A value that is down to one reader may now be fused into it.
        for &input in removed.iter().flat_map(|&node| self.model[node].inputs()).flatten() {
            if let [crate::ir::Use::Node(reader, _)] = *self.model[input].uses() {
                worklist.push(reader);
            }
        }
        let rewrite = Rewrite { pass: pass.into(), rule, root, removed, added, replaced, stage: self.stage, verdict };
        if let Some(watcher) = &mut self.watcher {
            watcher(self.model, &self.facts, Event::After(&rewrite));
        }
        self.record.rewrites.push(rewrite);
        Ok(())
    }

    fn prove(&mut self, pass: &Pass, approved: &Approved) -> Result<Option<Finding>> {
        let Driver { model, facts, sensitivity, settings, record, tested, .. } = self;
        let moment = Moment { model, facts, sensitivity, settings, rewrites: record.rewrites.len() };
        (settings.proving != Proving::Off).then(|| moment.check(pass, approved, tested)).transpose()
    }

    fn out_of_fuel(&self) -> Error {
        let recent: BTreeSet<_> = self.record.rewrites.iter().rev().take(100).map(|rewrite| &*rewrite.pass).collect();
        let names = recent.into_iter().collect::<Vec<_>>().join(", ");
        Error::Limit(format!("rewriting does not come to rest; these passes keep firing: {names}"))
    }
}
