//! Asking the rules about one site, and checking their answers.

use super::Driver;
use crate::error::{Error, Result};
use crate::rewrite::checks::{Approved, approve};
use crate::rewrite::context::Context;
use crate::rewrite::roster::{Author, Roster};
use crate::rewrite::worklist::Site;
use crate::rewrite::{Answer, Decline, Miss, Node, Value};

impl Driver<'_> {
    /// The first patch for a site that passes the checks. Refusals on the way are recorded.
    pub(super) fn ask<'p>(&mut self, roster: &mut Roster<'p>, site: Site) -> Result<Option<(Author<'p>, Approved)>> {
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
        let judge = |author: Author<'p>, answer: Answer| {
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
}
