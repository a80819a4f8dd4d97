//! The four levels of one model, side by side.

use serde::Serialize;

use super::{Baseline, Verdict, Verification, VerifyOptions};
use crate::error::{Context, Result};
use crate::ir::Model;
use crate::ir::census::{Census, OpCounts};
use crate::passes::{self, Level};
use crate::runtimes::ort_dump;
use crate::target::{Portability, portability_to};

/// What [`levels`] does besides optimizing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LevelsOptions {
    /// How to optimize. Its level is ignored.
    pub passes: passes::Options,
    /// How to compare each level's outputs with the original's, or `None` to run nothing.
    pub verify: Option<VerifyOptions>,
    /// Whether to count ONNX Runtime's own result at each level too.
    pub ort: bool,
}

impl Default for LevelsOptions {
    fn default() -> LevelsOptions {
        LevelsOptions { passes: passes::Options::default(), verify: Some(VerifyOptions::default()), ort: false }
    }
}

/// A model at one level.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LevelOutcome {
    /// The level.
    pub level: Level,
    /// What the model is made of.
    #[serde(flatten)]
    pub census: Census,
    /// The nodes that the level before has and this one lacks.
    pub vanished: OpCounts,
    /// The nodes that this level has and the one before lacks.
    pub appeared: OpCounts,
    /// Whether a standard runtime can open it.
    pub portability: Portability,
    /// The comparison with the unoptimized model's outputs, if it was made.
    pub verification: Option<Verification>,
    /// Why the comparison could not be made.
    pub unverified: Option<String>,
    /// What ONNX Runtime's dump at this level is made of.
    pub ort: Option<Census>,
}

impl LevelOutcome {
    /// The verdict on this level's outputs, if they were compared.
    pub fn verdict(&self) -> Option<Verdict> {
        self.verification.as_ref().map(|verification| verification.verdict)
    }
}

/// Optimizes a model at each level, and runs each result on the same inputs as the original.
pub fn levels(model: &Model, options: &LevelsOptions) -> Result<Vec<LevelOutcome>> {
    levels_with(model, options, |model, passes| passes::optimize(model, passes).map(drop))
}

/// As [`levels`], for a caller that does the optimizing in order to see more of it.
pub(crate) fn levels_with(
    model: &Model,
    options: &LevelsOptions,
    mut optimize: impl FnMut(&mut Model, &passes::Options) -> Result<()>,
) -> Result<Vec<LevelOutcome>> {
    let verify = options.verify.as_ref().map(|verify| verify.after(&options.passes));
    let mut baseline = verify.as_ref().map(|verify| Baseline::new(model, verify));
    if let Some(Err(error)) = baseline.take_if(|made| made.as_ref().is_err_and(is_callers_fault)) {
        return Err(error);
    }
    let mut before = Census::of(model);
    let mut outcomes = Vec::new();
    for level in Level::ALL {
        let (mut optimized, mut passes) = (model.clone(), options.passes.clone());
        passes.level = level;
        optimize(&mut optimized, &passes).context(|| format!("level {level}"))?;
        let checked = baseline.as_mut().map(|baseline| match baseline {
            Ok(baseline) => baseline.check(&optimized).map_err(|error| error.to_string()),
            Err(error) => Err(error.to_string()),
        });
        let census = Census::of(&optimized);
        outcomes.push(LevelOutcome {
            level,
            vanished: before.surplus_over(&census),
            appeared: census.surplus_over(&before),
            census: census.clone(),
            portability: portability_to(&optimized, passes.target),
            unverified: checked.clone().and_then(Result::err),
            verification: checked.and_then(Result::ok),
            ort: options.ort.then(|| ort_dump(model, level)).transpose()?.as_ref().map(Census::of),
        });
        before = census;
    }
    Ok(outcomes)
}

fn is_callers_fault(error: &crate::Error) -> bool {
    matches!(error.root(), crate::Error::Usage(_))
}
