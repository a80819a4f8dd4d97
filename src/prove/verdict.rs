//! What the check says of one rewrite, and of a whole run.

use std::fmt;

use indexmap::IndexMap;
use serde::Serialize;

/// How a rewrite was proved, from the plainest argument to the most involved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Method {
    /// Both sides apply the same operators to the same operands.
    Structure,
    /// Both sides depend on constants only, and were computed.
    Evaluation,
    /// Both sides hold the same expressions in the model's sizes.
    Sizes,
    /// Each element comes from the same elements of the operands, through the same functions.
    IndexMaps,
    /// A fused operator's definition is the pattern that it replaces.
    Expansion,
    /// Each element is the same polynomial in the elements of the operands.
    Polynomials,
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Method::Structure => "structure",
            Method::Evaluation => "evaluation",
            Method::Sizes => "sizes",
            Method::IndexMaps => "index maps",
            Method::Expansion => "expansion",
            Method::Polynomials => "polynomials",
        })
    }
}

/// The verdict on a rewrite that was made. One that is refuted is not made, and has a [`Refutation`] instead.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// The two sides are equal for all values and all sizes that the graph allows.
    Proved(Method),
    /// They agreed on ordinary and special values, at several sizes.
    Tested,
    /// They could not be compared, for this reason.
    Skipped(String),
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Verdict::Proved(method) => write!(f, "proved by {method}"),
            Verdict::Tested => write!(f, "tested"),
            Verdict::Skipped(reason) => write!(f, "skipped: {reason}"),
        }
    }
}

impl Serialize for Verdict {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Fields<'a> {
            verdict: &'a str,
            method: Option<String>,
            reason: Option<&'a str>,
        }
        let (verdict, method, reason) = match self {
            Verdict::Proved(method) => ("proved", Some(method.to_string()), None),
            Verdict::Tested => ("tested", None, None),
            Verdict::Skipped(reason) => ("skipped", None, Some(reason.as_str())),
        };
        Fields { verdict, method, reason }.serialize(serializer)
    }
}

/// A rewrite that changes the model's answers, with a counterexample.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Refutation {
    /// The number that the rewrite would have had, from 1.
    pub rewrite: usize,
    /// The pass that proposed it.
    pub pass: String,
    /// The nodes that it would remove.
    pub removed: Vec<String>,
    /// The operators that it would add.
    pub added: Vec<String>,
    /// The value that differs, and how.
    pub difference: String,
    /// The model's open sizes in the counterexample.
    pub sizes: IndexMap<String, i64>,
    /// The text of a golden case that shows the fault, unless the nodes at fault cannot stand alone.
    pub case: Option<String>,
}

impl fmt::Display for Refutation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |nodes: &[String]| match nodes.len() {
            0 => "nothing".into(),
            1..=4 => nodes.join(", "),
            count => format!("{} and {} more", nodes[..3].join(", "), count - 3),
        };
        let Refutation { rewrite, pass, difference, .. } = self;
        let (removed, added) = (list(&self.removed), list(&self.added));
        write!(f, "Rewrite #{rewrite} is refuted: {pass} replaces {removed} by {added}, and {difference}")?;
        for (position, (name, size)) in self.sizes.iter().enumerate() {
            write!(f, "{} {name} = {size}", if position == 0 { " when" } else { "," })?;
        }
        write!(f, ".")
    }
}

/// How many rewrites got each verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Counts {
    /// As [`Verdict::Proved`].
    pub proved: usize,
    /// As [`Verdict::Tested`].
    pub tested: usize,
    /// As [`Verdict::Skipped`].
    pub skipped: usize,
    /// At most one, since a run ends at its first [`Refutation`].
    pub refuted: usize,
}

impl Counts {
    pub(crate) fn add(&mut self, verdict: &Verdict) {
        *match verdict {
            Verdict::Proved(_) => &mut self.proved,
            Verdict::Tested => &mut self.tested,
            Verdict::Skipped(_) => &mut self.skipped,
        } += 1;
    }
}

/// Writes the counts that are not 0, as in `12 proved, 1 tested`.
impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rest = [(self.tested, "tested"), (self.skipped, "skipped"), (self.refuted, "refuted")];
        write!(f, "{} proved", self.proved)?;
        rest.iter().filter(|(count, _)| *count > 0).try_for_each(|(count, verdict)| write!(f, ", {count} {verdict}"))
    }
}

/// The verdicts of one run.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Proof {
    /// Over all passes.
    #[serde(flatten)]
    pub counts: Counts,
    /// For each pass, in the order in which they first fired.
    pub passes: IndexMap<String, Counts>,
    /// The rewrite at which the run ended.
    pub refutation: Option<Refutation>,
}

impl Proof {
    pub(crate) fn of(verdicts: &mut dyn Iterator<Item = (&str, &Verdict)>, refutation: Option<Refutation>) -> Proof {
        let mut proof = Proof::default();
        for (pass, verdict) in verdicts {
            proof.counts.add(verdict);
            proof.passes.entry(pass.to_owned()).or_default().add(verdict);
        }
        if let Some(Refutation { pass, .. }) = &refutation {
            (proof.counts.refuted, proof.passes.entry(pass.clone()).or_default().refuted) = (1, 1);
        }
        Proof { refutation, ..proof }
    }
}
