//! Regression tests for optimizations, one readable file per case.
//!
//! A case is a model in ONNX's text syntax whose opening comments say what to run and what to expect; the optimized
//! graph sits beside it in a `.expected` file. A binary model is a case too, with a `.snapshot` file beside it.
//! `docs/testing.md` and `docs/studying.md` describe the formats.
//!
//! ```no_run
//! use graphwright::check::{Engine, golden::Harness};
//!
//! for outcome in Harness::new(&[Engine::Ort])?.check_all("models".as_ref())? {
//!     assert!(outcome.failures.is_empty(), "{outcome}");
//! }
//! # Ok::<(), graphwright::Error>(())
//! ```

mod case;
mod directives;
mod expected;
mod judge;
mod snapshot;

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Serialize;

pub use case::Case;
pub(crate) use expected::compare_or_bless;

use super::Engine;
use crate::error::{Context, Error, Result};
use crate::rewrite::Pass;

/// Checks golden cases.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Harness {
    /// The engines under which a case must give the same numbers before and after.
    pub oracles: Vec<Engine>,
    /// Whether to write each expected graph or snapshot instead of comparing with it. Every other check still applies.
    pub bless: bool,
    /// As [`Options::custom`](crate::passes::Options::custom). A case names them like built-in passes, and a text
    /// case that names no pass and no level runs just these.
    pub custom: Vec<Pass>,
    /// Directives by key, such as `skip`, in place of those that snapshots store. Blessing stores them.
    pub overrides: IndexMap<String, String>,
}

/// How one case fared.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The case's file.
    pub path: PathBuf,
    /// Whether its expected graph or snapshot was written anew.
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
        Ok(Harness { oracles: oracles.to_vec(), bless: false, custom: Vec::new(), overrides: IndexMap::new() })
    }

    /// Checks the case in one file. A case that cannot be read or optimized is one that fails.
    pub fn check(&self, path: &Path) -> Outcome {
        let failed =
            |error: Error| Outcome { path: path.to_owned(), blessed: false, failures: vec![error.to_string()] };
        self.try_check(path).unwrap_or_else(failed)
    }

    /// Checks every case at or below a path.
    ///
    /// # Errors
    /// If there is no case, or a custom rule [fails](Error::Rule).
    pub fn check_all(&self, root: &Path) -> Result<Vec<Outcome>> {
        find_cases(root)?.iter().map(|case| self.try_check(case).context(|| case.display())).collect()
    }

    fn try_check(&self, path: &Path) -> Result<Outcome> {
        let mut outcome = Outcome { path: path.to_owned(), blessed: false, failures: Vec::new() };
        let judged = if has_extension(path, "onnx") {
            self.judge_model(&mut outcome)
        } else if let Some(key) = self.overrides.keys().next() {
            Err(Error::Usage(format!("`{key}` is set for .onnx models only; a text case holds its own directives")))
        } else {
            Case::read_with(path, &self.custom).and_then(|case| self.judge(&case, &mut outcome))
        };
        match judged {
            Err(error) if error.ends_the_work() => return Err(error),
            Err(error) => outcome.failures.push(error.to_string()),
            Ok(()) => {}
        }
        Ok(outcome)
    }
}

/// The cases at or below a path, sorted. A stored result stands for its case, so one that is left over fails.
pub fn find_cases(root: &Path) -> Result<Vec<PathBuf>> {
    let mut cases = Vec::new();
    collect(root, &mut cases).context(|| root.display())?;
    cases.sort();
    cases.dedup();
    if cases.is_empty() {
        return Err(Error::Usage(format!("{}: there is no .onnx model or .onnxtxt case here", root.display())));
    }
    Ok(cases)
}

fn collect(path: &Path, cases: &mut Vec<PathBuf>) -> Result<()> {
    if path.metadata()?.is_dir() {
        return path.read_dir()?.try_for_each(|entry| collect(&entry?.path(), cases));
    }
    for (case, result) in [("onnxtxt", expected::EXTENSION), ("onnx", snapshot::EXTENSION)] {
        if has_extension(path, case) || has_extension(path, result) {
            cases.push(path.with_extension(case));
        }
    }
    Ok(())
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own == extension)
}
