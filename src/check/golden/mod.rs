//! Regression tests for optimizations, one readable file per case.
//!
//! A case is a model in ONNX's text syntax whose opening comments say what to run and what to expect; the optimized
//! graph sits beside it in a `.expected` file. `docs/testing.md` describes the format.

mod case;
mod directives;
mod expected;
mod judge;

use std::path::{Path, PathBuf};

use serde::Serialize;

pub use case::Case;

use super::Engine;
use crate::error::{Context, Error, Result};
use crate::ir::Model;
use crate::passes;
use crate::rewrite::Record;

/// The optimizer under test.
pub type Optimizer = fn(&mut Model, &passes::Options) -> Result<Record>;

/// Checks golden cases.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Harness {
    /// The engines under which a case must give the same numbers before and after.
    pub oracles: Vec<Engine>,
    /// Whether to write each expected graph instead of comparing with it. Every other check still applies.
    pub bless: bool,
    /// [`passes::optimize`], unless it is replaced.
    pub optimizer: Optimizer,
}

/// How one case fared.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The case's file.
    pub path: PathBuf,
    /// Whether its expected graph was written anew.
    pub blessed: bool,
    /// Empty if it passed.
    pub failures: Vec<String>,
}

impl Harness {
    /// Fails unless there is an oracle and all of them can be used: a missing one is never skipped.
    pub fn new(oracles: &[Engine]) -> Result<Harness> {
        if oracles.is_empty() {
            return Err(Error::Usage("golden cases need at least one oracle".into()));
        }
        oracles.iter().try_for_each(|oracle| oracle.require())?;
        Ok(Harness { oracles: oracles.to_vec(), bless: false, optimizer: passes::optimize })
    }

    /// Checks the case in one file. A case that cannot be read or optimized is one that fails.
    pub fn check(&self, path: &Path) -> Outcome {
        let mut outcome = Outcome { path: path.to_owned(), blessed: false, failures: Vec::new() };
        if let Err(error) = Case::read(path).and_then(|case| self.judge(&case, &mut outcome)) {
            outcome.failures.push(error.to_string());
        }
        outcome
    }
}

/// The cases at or below a path, sorted. An expected graph stands for its case, so one that is left over fails.
pub fn find_cases(root: &Path) -> Result<Vec<PathBuf>> {
    let mut cases = Vec::new();
    collect(root, &mut cases).context(|| root.display())?;
    cases.sort();
    cases.dedup();
    if cases.is_empty() {
        return Err(Error::Usage(format!("{}: there is no .onnxtxt case here", root.display())));
    }
    Ok(cases)
}

fn collect(path: &Path, cases: &mut Vec<PathBuf>) -> Result<()> {
    if path.metadata()?.is_dir() {
        return path.read_dir()?.try_for_each(|entry| collect(&entry?.path(), cases));
    }
    if path.extension().is_some_and(|extension| extension == "onnxtxt" || extension == expected::EXTENSION) {
        cases.push(path.with_extension("onnxtxt"));
    }
    Ok(())
}
