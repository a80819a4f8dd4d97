//! Comparing a result's number of nodes with that of ONNX Runtime's own optimized model.

use std::fmt;
use std::path::Path;

use super::{Case, Harness, Outcome};
use crate::error::Result;
use crate::files;
use crate::ir::Model;
use crate::ir::census::Census;
use crate::passes;
use crate::runtimes::{Engine, ort_dump};
use crate::target::Target;

/// The nodes that each side leaves, written as `2 here, 3 there`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Counts {
    ours: usize,
    /// `None` where ONNX Runtime cannot write its optimized model.
    theirs: Option<usize>,
}

/// An `ort-count` directive: the counts if it states them, then a colon and why they differ.
#[derive(Clone, Debug)]
pub(super) struct Waiver {
    /// The directive's line in the case, from 0.
    line: usize,
    /// The counts, and how they are written.
    stated: Option<(Counts, String)>,
}

impl Waiver {
    pub(super) fn parse(value: &str, line: usize) -> Waiver {
        let written = value.split_once(':').map_or(value, |(counts, _reason)| counts);
        Waiver { line, stated: Counts::parse(written).map(|counts| (counts, written.to_owned())) }
    }
}

impl Counts {
    fn parse(text: &str) -> Option<Counts> {
        let words: Vec<&str> = text.split_whitespace().collect();
        let [ours, "here,", theirs, "there"] = words[..] else { return None };
        let theirs = if theirs == "none" { None } else { Some(theirs.parse().ok()?) };
        Some(Counts { ours: ours.parse().ok()?, theirs })
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.theirs {
            Some(theirs) => write!(formatter, "{} here, {theirs} there", self.ours),
            None => write!(formatter, "{} here, none there", self.ours),
        }
    }
}

impl Harness {
    /// The counts must be equal, unless the case says why not. Blessing brings those that it states up to date.
    pub(super) fn check_counts(&self, case: &Case, optimized: &Model, outcome: &mut Outcome) -> Result<()> {
        let (level, waiver) = (case.options().level, case.directives.ort_count.as_ref());
        let stated = waiver.and_then(|waiver| Some((waiver.line, waiver.stated.as_ref()?)));
        if stated.is_none() && !has_counterpart(case) {
            return Ok(());
        }
        let (ours, theirs) = (Census::of(optimized), ort_dump(&case.model, level).map(|dump| Census::of(&dump)));
        let found = Counts { ours: ours.nodes, theirs: theirs.as_ref().ok().map(|theirs| theirs.nodes) };
        let are_equal = found.theirs == Some(found.ours);
        let advice = format!("if that is right, say why with `# ort-count: {found}: WHY`");
        let failure = match (theirs, stated) {
            _ if are_equal && waiver.is_none() => return Ok(()),
            _ if are_equal => format!("ONNX Runtime has {} nodes too, so remove `ort-count`", ours.nodes),
            (_, Some((line, (counts, written)))) if *counts != found && self.bless => {
                outcome.blessed = true;
                return replace_in_line(&outcome.path, line, written, &found.to_string());
            }
            (_, Some((_, (counts, _)))) if *counts != found => {
                format!("the case states `{counts}`, but it is `{found}`; --bless writes that")
            }
            _ if waiver.is_some() => return Ok(()),
            (Err(error), _) => format!("there is no dump at level {level}: {error}; {advice}"),
            (Ok(theirs), _) => format!(
                "{} here, {} in ONNX Runtime's dump at level {level}; only here {:?}, only there {:?}; {advice}",
                ours.nodes,
                theirs.nodes,
                ours.surplus_over(&theirs),
                theirs.surplus_over(&ours),
            ),
        };
        outcome.failures.push(format!("node count: {failure}"));
        Ok(())
    }
}

/// ONNX Runtime has no count for a model that it cannot run, a conversion, a named target, a custom pass or an
/// alternative.
fn has_counterpart(case: &Case) -> bool {
    let options = case.options();
    let alternatives = passes::all().filter(|pass| pass.is_alternative());
    let is_ours_alone =
        options.custom.iter().chain(alternatives.map(|pass| pass as &_)).any(|pass| options.selects(pass));
    !case.directives.excused.contains(&Engine::Ort)
        && case.directives.opset.is_none()
        && options.target == Target::Any
        && !is_ours_alone
}

/// Leaves every other byte of the file as it is, its line endings included.
fn replace_in_line(path: &Path, line: usize, old: &str, new: &str) -> Result<()> {
    let text = std::fs::read_to_string(path)?;
    let mut lines: Vec<String> = text.split_inclusive('\n').map(str::to_owned).collect();
    if let Some(line) = lines.get_mut(line) {
        *line = line.replacen(old, new, 1);
    }
    files::write(path, lines.concat().as_bytes())
}
