//! Checking that calls among local functions end.

use rustc_hash::FxHashMap;

use super::resolve::check_nesting;
use super::{Model, Operator};
use crate::error::{Result, ensure, invalid};

#[derive(Clone, Copy)]
enum Visit {
    NotYet,
    Underway,
    /// The length of the longest chain of calls that starts with this function.
    Done(usize),
}

struct Calls<'a> {
    model: &'a Model,
    functions: FxHashMap<(&'a str, &'a str, &'a str), usize>,
    visits: Vec<Visit>,
}

fn key(op: &Operator) -> (&str, &str, &str) {
    (op.domain(), &op.op_type, &op.overload)
}

impl Model {
    /// Refuses functions that are defined twice, call themselves, or call each other too deeply.
    pub(super) fn check_calls(&self) -> Result<()> {
        let mut functions = FxHashMap::default();
        for (index, function) in self.functions.iter().enumerate() {
            let is_new = functions.insert(key(&function.signature), index).is_none();
            ensure!(is_new, "function `{}` is defined twice", function.signature);
        }
        let mut calls = Calls { model: self, functions, visits: vec![Visit::NotYet; self.functions.len()] };
        (0..self.functions.len()).try_for_each(|index| check_nesting(calls.longest_chain(index, 1)?, "function calls"))
    }
}

impl Calls<'_> {
    fn longest_chain(&mut self, index: usize, depth: usize) -> Result<usize> {
        let (model, function) = (self.model, &self.model.functions[index]);
        match self.visits[index] {
            Visit::Done(length) => return Ok(length),
            Visit::Underway => return Err(invalid!("function `{}` is recursive", function.signature)),
            Visit::NotYet => check_nesting(depth, "function calls")?,
        }
        self.visits[index] = Visit::Underway;
        let mut length = 1;
        let graphs = function.signature.attributes.graphs().chain([function.body]);
        for node in graphs.flat_map(|graph| model.nested_nodes(graph)) {
            if let Some(&callee) = self.functions.get(&key(model[node].op())) {
                length = length.max(1 + self.longest_chain(callee, depth + 1)?);
            }
        }
        self.visits[index] = Visit::Done(length);
        Ok(length)
    }
}
