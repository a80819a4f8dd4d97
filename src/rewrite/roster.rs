//! Which rules to ask about a node.

use rustc_hash::FxHashMap;

use super::pass::{ConstantRule, Kind, NodeRule};
use super::{Answer, Node, Pass, Roots, Value};
use crate::ops::{self, Trait};

/// A rule, as its pass and its place among the pass's rules.
#[derive(Clone, Copy)]
pub(super) struct Author<'p> {
    pub pass: &'p Pass,
    pub rule: usize,
}

/// The rules of one sweep, indexed by what they are asked about.
#[derive(Default)]
pub(super) struct Roster<'p> {
    on_nodes: Vec<(Author<'p>, Filter<'p>, NodeRule<'p>)>,
    on_constants: Vec<(Author<'p>, ConstantRule)>,
    by_op_type: FxHashMap<String, Vec<usize>>,
}

/// The roots of a [`Rule`](super::Rule), or those of a closure.
#[derive(Clone, Copy)]
enum Filter<'p> {
    Roots(Roots),
    Trait(Trait),
    Names(&'p [String]),
}

impl Filter<'_> {
    fn may_admit(self, op_type: &str) -> bool {
        let ends_in_type = |name: &str| name.rsplit('.').next() == Some(op_type);
        match self {
            Filter::Roots(Roots::Named(names)) => names.iter().any(|name| ends_in_type(name)),
            Filter::Names(names @ [_, ..]) => names.iter().any(|name| ends_in_type(name)),
            Filter::Trait(wanted) => ops::entries().any(|op| op.has(wanted) && ends_in_type(op.name)),
            _ => true,
        }
    }

    fn admits(self, node: Node) -> bool {
        match self {
            Filter::Roots(Roots::Named(names)) => names.iter().any(|name| node.is(name)),
            Filter::Roots(Roots::Class(class)) => node.entry().is_some_and(|entry| entry.class == class),
            Filter::Trait(wanted) => node.has(wanted),
            Filter::Roots(Roots::Any) | Filter::Names([]) => true,
            Filter::Names(names) => names.iter().any(|name| node.is(name)),
        }
    }
}

impl<'p> Roster<'p> {
    pub fn of(passes: &[&'p Pass]) -> Roster<'p> {
        let mut roster = Roster::default();
        for &pass in passes {
            for (rule, listed) in pass.rules.iter().enumerate() {
                let author = Author { pass, rule };
                match listed.0 {
                    Kind::Plain(roots, rule) => roster.on_nodes.push((author, Filter::Roots(roots), Box::new(rule))),
                    Kind::WithTrait(wanted, rule) => {
                        roster.on_nodes.push((author, Filter::Trait(wanted), Box::new(rule)))
                    }
                    Kind::Remembering(roots, start) => roster.on_nodes.push((author, Filter::Roots(roots), start())),
                    Kind::OnConstants(start) => roster.on_constants.push((author, start())),
                }
            }
            for (rule, closure) in (pass.rules.len()..).zip(&pass.closures) {
                roster.on_nodes.push((Author { pass, rule }, Filter::Names(&closure.roots), Box::new(&*closure.rule)));
            }
        }
        roster
    }

    /// Asks the rules about a node in turn, until `judge` makes something of an answer.
    pub fn ask_about_node<T>(
        &mut self,
        node: Node,
        mut judge: impl FnMut(Author<'p>, Answer) -> Option<T>,
    ) -> Option<T> {
        let op_type = &node.op().op_type;
        if !self.by_op_type.contains_key(op_type) {
            let candidates = (0..self.on_nodes.len()).filter(|&index| self.on_nodes[index].1.may_admit(op_type));
            self.by_op_type.insert(op_type.clone(), candidates.collect());
        }
        self.by_op_type[op_type].iter().find_map(|&index| {
            let (author, filter, rule) = &mut self.on_nodes[index];
            filter.admits(node).then(|| judge(*author, rule(node)))?
        })
    }

    /// The same for a constant.
    pub fn ask_about_constant<T>(
        &mut self,
        constant: Value,
        mut judge: impl FnMut(Author<'p>, Answer) -> Option<T>,
    ) -> Option<T> {
        self.on_constants.iter_mut().find_map(|(author, rule)| judge(*author, rule(constant)))
    }
}
