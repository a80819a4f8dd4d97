//! Regression tests for optimizations, one readable file per case.
//!
//! A case is a model in ONNX's text syntax whose opening comments say what to run and what to expect; the optimized
//! graph sits beside it in a `.expected` file. A binary model is a case too, with a `.snapshot` file beside it.
//! `docs/internals/testing.md` and `docs/guide/studying.md` describe the formats.
//!
//! ```no_run
//! use graphwright::check::{Engine, golden::Harness};
//!
//! for outcome in Harness::new(&[Engine::Ort])?.check_all("models".as_ref())? {
//!     assert!(outcome.failures.is_empty(), "{outcome}");
//! }
//! # Ok::<(), graphwright::Error>(())
//! ```

mod bits;
mod case;
mod counts;
mod directives;
mod expected;
mod judge;
mod snapshot;

use std::path::{Path, PathBuf};

use serde::Serialize;

pub use case::Case;
pub(crate) use expected::compare_or_bless;

use crate::error::{Context, Error, Result};
use crate::files::has_extension;
use crate::ir::Model;
use crate::rewrite::Pass;
use crate::runtimes::Engine;

/// Checks golden cases.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Harness {
    /// The engines under which a case must give the same numbers before and after.
    pub oracles: Vec<Engine>,
    /// Whether to write each expected graph or snapshot instead of comparing with it, and likewise the node counts
    /// that a case states. Every other check still applies.
    pub bless: bool,
    /// As [`Options::custom`](crate::passes::Options::custom). A case names them like built-in passes, and a text
    /// case that names no pass and no level runs just these.
    pub custom: Vec<Pass>,
    /// Directives as key and value, in place of those that snapshots store under these keys. Blessing stores them.
    pub overrides: Vec<(String, String)>,
}

/// How one case fared.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The case's file; for a model that has none, its snapshot.
    #[serde(serialize_with = "crate::files::serialize_path")]
    pub path: PathBuf,
    /// Whether its expected graph, node counts or snapshot were written anew.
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
        Ok(Harness { oracles: oracles.to_vec(), bless: false, custom: Vec::new(), overrides: Vec::new() })
    }

    /// Checks the case in one file. A case that cannot be read or optimized is one that fails.
    pub fn check(&self, path: &Path) -> Outcome {
        self.try_check(path).unwrap_or_else(|error| Outcome { failures: vec![error.to_string()], ..Outcome::at(path) })
    }

    /// Checks every case at or below a path.
    ///
    /// # Errors
    /// If there is no case, or a custom rule [fails](Error::Rule).
    pub fn check_all(&self, root: &Path) -> Result<Vec<Outcome>> {
        find_cases(root)?.iter().map(|case| self.try_check(case).context(|| case.display())).collect()
    }

    /// Holds a model from anywhere against the snapshot at a path.
    ///
    /// # Errors
    /// If a custom rule [fails](Error::Rule).
    pub fn check_model(&self, model: &Model, snapshot: &Path) -> Result<Outcome> {
        Outcome::of(snapshot, |outcome| self.judge_model(model.clone(), snapshot, outcome))
    }

    fn try_check(&self, path: &Path) -> Result<Outcome> {
        Outcome::of(path, |outcome| {
            if has_extension(path, "onnx") {
                self.judge_model(crate::load(path)?, &path.with_extension(snapshot::EXTENSION), outcome)
            } else if let Some((key, _)) = self.overrides.first() {
                Err(Error::Usage(format!("`{key}` is set for .onnx models only; a text case holds its own directives")))
            } else {
                self.judge(&Case::read_with(path, &self.custom)?, outcome)
            }
        })
    }
}

impl Outcome {
    fn at(path: &Path) -> Outcome {
        Outcome { path: path.to_owned(), blessed: false, failures: Vec::new() }
    }

    /// An error that cuts the judging short is one more failure.
    fn of(path: &Path, judge: impl FnOnce(&mut Outcome) -> Result<()>) -> Result<Outcome> {
        let mut outcome = Outcome::at(path);
        match judge(&mut outcome) {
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
    // macOS leaves a `._NAME` beside each file on the disks of other systems.
    if path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"._")) {
        return Ok(());
    }
    for (case, result) in [("onnxtxt", expected::EXTENSION), ("onnx", snapshot::EXTENSION)] {
        if has_extension(path, case) {
            cases.push(path.to_owned());
        } else if has_extension(path, result) {
            cases.push(case_beside(path, case));
        }
    }
    Ok(())
}

/// The case that a stored result belongs to, whichever way its extension is capitalized.
fn case_beside(result: &Path, extension: &str) -> PathBuf {
    let siblings = Path::new(".").join(result).with_file_name("").read_dir().into_iter().flatten().flatten();
    let mut siblings = siblings.map(|entry| result.with_file_name(entry.file_name()));
    let found = siblings.find(|path| path.file_stem() == result.file_stem() && has_extension(path, extension));
    found.unwrap_or_else(|| result.with_extension(extension))
}
