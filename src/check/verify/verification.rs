//! What comparing two models has found.

use indexmap::IndexMap;
use serde::Serialize;

use crate::check::{Difference, Tolerance};
use crate::inputs::Sizes;
use crate::runtimes::{Engine, Placement};

/// The answer of a comparison, from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verdict {
    /// Every difference is within its tolerance.
    Same,
    /// Nothing differs, but an output of the reference is always empty, not finite, or the same whatever the inputs.
    Blank,
    /// An output differs, but by no more than rounding alone moves the reference's, which is too far to tell anything.
    Unstable,
    /// Nothing that can be compared differs, but the reference's own answers change from run to run.
    Varies,
    /// An output or the interface differs.
    Different,
}

/// The result of holding one model against another.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// The answer.
    pub verdict: Verdict,
    /// The engine that ran both models.
    pub engine: Engine,
    /// One comparison for each set of inputs.
    pub trials: Vec<Trial>,
    /// Differences beyond those of values: in the interface, or inputs that only the reference accepts.
    pub faults: Vec<String>,
    /// What else a reader should know.
    pub notes: Vec<String>,
    /// Which provider ran which nodes of the model under test, if a provider was chosen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
}

/// A comparison on one set of inputs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Trial {
    /// The sizes chosen for dynamic dimensions; empty for given inputs.
    pub sizes: Sizes,
    /// What sets a generated trial apart besides its sizes, such as the range of its values.
    pub purpose: Option<String>,
    /// The shape of each input.
    pub shapes: IndexMap<String, Vec<usize>>,
    /// The comparison of each output.
    pub outputs: Vec<OutputCheck>,
}

/// The comparison of one output in one trial.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct OutputCheck {
    /// The output's name.
    pub name: String,
    /// Its element type.
    pub dtype: String,
    /// The answer for this output.
    pub verdict: Verdict,
    /// How far it is from the reference.
    pub difference: Difference,
    /// How far it may be.
    pub tolerance: Tolerance,
}

impl OutputCheck {
    /// Orders checks by verdict, then by the share of their tolerance that they use.
    pub(crate) fn cmp_severity(&self, other: &OutputCheck) -> std::cmp::Ordering {
        let share = |check: &OutputCheck| check.difference.size / check.tolerance.limit.max(f64::MIN_POSITIVE);
        self.verdict.cmp(&other.verdict).then(share(self).total_cmp(&share(other)))
    }
}

impl Verification {
    /// The finding of a check that ended at one fault.
    pub(super) fn of_fault(engine: Engine, fault: String, advice: String) -> Verification {
        let (faults, notes) = (vec![fault], vec![advice]);
        Verification { verdict: Verdict::Different, engine, trials: Vec::new(), faults, notes, placement: None }
    }

    /// The comparisons that bear on the verdict. An unstable one does not, where other trials decide.
    pub(crate) fn checks(&self) -> impl Iterator<Item = &OutputCheck> {
        self.trials.iter().flat_map(|trial| &trial.outputs).filter(|check| check.verdict <= self.verdict)
    }

    /// The comparison that comes closest to its tolerance, or exceeds it the most.
    pub fn worst(&self) -> Option<&OutputCheck> {
        self.checks().max_by(|a, b| a.cmp_severity(b))
    }

    /// The verdict and its main cause, on one line.
    pub fn summary(&self) -> String {
        let Some(OutputCheck { name, difference, tolerance, .. }) = self.worst().filter(|_| self.faults.is_empty())
        else {
            return format!("different: {}", self.faults.join("; "));
        };
        let (size, limit, detail) = (difference.size, tolerance.limit, &difference.detail);
        match self.verdict {
            Verdict::Same if size == 0.0 => "the same outputs, exactly".into(),
            Verdict::Same => format!("the same outputs: they differ by {size:.1e} at most, within {limit:.1e}"),
            Verdict::Blank => format!("no verdict: the reference's output `{name}` is always empty, NaN or constant"),
            Verdict::Unstable => {
                format!("no verdict: output `{name}` is off by {size:.1e}, but rounding moves the reference's as far")
            }
            Verdict::Varies => format!("no verdict: the reference's output `{name}` varies between runs"),
            Verdict::Different if size.is_finite() && limit > 0.0 => {
                format!("different: output `{name}` is off by {size:.1e}, beyond {limit:.1e} ({detail})")
            }
            Verdict::Different => format!("different: output `{name}`: {detail}"),
        }
    }
}
