//! The summary of `merge`.

use std::fmt;
use std::path::PathBuf;

use indexmap::IndexMap;
use serde::Serialize;

use super::optimization::WrittenFile;
use super::table::Table;
use crate::Saved;
use crate::check::{Verdict, Verification};
use crate::convert::OpsetChange;
use crate::ir::census::Census;
use crate::ir::{Model, Port};
use crate::text::print_type;

#[derive(Serialize)]
pub(crate) struct MergeReport {
    /// The declared type of each input.
    inputs: IndexMap<String, String>,
    outputs: IndexMap<String, String>,
    nodes: usize,
    /// For the first and the second model.
    converted: [Option<OpsetChange>; 2],
    pub(crate) verification: Option<Verification>,
    /// Empty if the verification failed.
    written: Vec<WrittenFile>,
}

impl MergeReport {
    pub(crate) fn new(model: &Model, converted: [Option<OpsetChange>; 2], verification: Option<Verification>) -> Self {
        let declare = |port: &Port| (model[port.value()].name.clone(), print_type(model, &port.info));
        let graph = &model[model.main()];
        let [inputs, outputs] = [graph.inputs(), graph.outputs()].map(|ports| ports.iter().map(declare).collect());
        MergeReport { inputs, outputs, nodes: Census::of(model).nodes, converted, verification, written: Vec::new() }
    }

    pub(crate) fn wrote(&mut self, path: PathBuf, saved: Saved) {
        self.written.extend(WrittenFile::of(path, saved));
    }
}

impl fmt::Display for MergeReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new(["port", "name", "type"]);
        for (side, ports) in [("input", &self.inputs), ("output", &self.outputs)] {
            ports.iter().for_each(|(name, declared)| table.row([side.to_owned(), name.clone(), declared.clone()]));
        }
        writeln!(f, "{table}\nNodes: {}", self.nodes)?;
        for (side, change) in ["first", "second"].into_iter().zip(&self.converted) {
            if let Some(OpsetChange { from, to, .. }) = change {
                writeln!(f, "The {side} model was converted from opset {from} to {to}.")?;
            }
        }
        if let Some(verification) = &self.verification {
            writeln!(f, "\n{verification}")?;
            if verification.verdict != Verdict::Same {
                writeln!(f, "Nothing was written.")?;
            }
        }
        self.written.iter().try_for_each(|file| write!(f, "{file}"))
    }
}
