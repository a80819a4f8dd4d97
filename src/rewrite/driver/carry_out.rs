//! Making one approved rewrite: proving it, applying it, and bringing the driver's knowledge up to date.

use std::collections::BTreeSet;

use super::{Driver, FUEL_PER_SITE};
use crate::error::{Context, Error, Result};
use crate::ir::Use;
use crate::prove::Finding;
use crate::rewrite::apply::{Applied, apply};
use crate::rewrite::checks::Approved;
use crate::rewrite::proving::{Moment, Proving};
use crate::rewrite::roster::Author;
use crate::rewrite::worklist::Worklist;
use crate::rewrite::{Event, Pass, Rewrite};

/// Local functions that call each other twice double the graph at each level.
const MAX_NODES: usize = 20_000_000;

impl Driver<'_> {
    pub(super) fn carry_out(&mut self, author: Author, approved: Approved, worklist: &mut Worklist) -> Result<()> {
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
            watcher(self.model, Event::Before { removed: &removed, reused: &reused });
        }
        let first_new_node = self.model.node_capacity();
        let Applied { added, removed, constants, replaced, fates, redirected } =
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
            if let [Use::Node(reader, _)] = *self.model[input].uses() {
                worklist.push(reader);
            }
        }
        let rewrite =
            Rewrite { pass: pass.into(), rule, root, removed, added, replaced, fates, stage: self.stage, verdict };
        if let Some(watcher) = &mut self.watcher {
            watcher(self.model, Event::After(&rewrite));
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
