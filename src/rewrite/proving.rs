//! Showing each patch to the prover before it is applied.

use super::checks::Approved;
use super::{Driver, Pass, Settings};
use crate::error::{Error, Result};
use crate::infer::{Facts, Sensitivity};
use crate::ir::Model;
use crate::prove::{self, Contract, Finding, Memory, Proposal};

/// Whether patches are proved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Proving {
    #[default]
    Off,
    On,
    /// The model is a counterexample's own case, which needs no case in turn.
    Replay,
}

/// A run, just before its next rewrite.
pub(super) struct Moment<'a> {
    pub model: &'a Model,
    pub facts: &'a Facts,
    pub sensitivity: &'a Sensitivity,
    pub settings: &'a Settings,
    /// How many rewrites have been made.
    pub rewrites: usize,
}

impl Moment<'_> {
    pub fn check(self, pass: &Pass, approved: &Approved, tested: &mut Memory) -> Result<Finding> {
        let Moment { model, facts, sensitivity, settings, rewrites } = self;
        let removed: Vec<_> = approved.removal.nodes.iter().copied().collect();
        let proposal = Proposal {
            model,
            facts,
            sensitivity,
            number: rewrites + 1,
            pass: pass.name(),
            target: settings.target,
            contract: Contract {
                is_exact: pass.is_exact(),
                may_refuse_empty: !settings.is_basic(),
                is_alternative: pass.is_alternative(),
                nonempty_inputs: settings.nonempty_inputs,
                binary_masks: settings.binary_masks,
            },
            removed: &removed,
            added: &approved.patch.builder.fragment,
            position: approved.position,
            replacements: &approved.patch.replacements,
        };
        let fails_on = |case| Ok(settings.proving == Proving::On && is_refuted_on(case, pass, settings)?);
        prove::check(&proposal, tested, &fails_on)
    }
}

fn is_refuted_on(mut case: Model, pass: &Pass, settings: &Settings) -> Result<bool> {
    let settings = Settings { proving: Proving::Replay, keep: Vec::new(), stop_after: None, ..settings.clone() };
    let mut driver = Driver::new(&mut case, settings);
    match driver.run(&[pass]) {
        Err(error) if matches!(error.root(), Error::Interrupted) => Err(error),
        // A rule may fail on a fragment where it did not on the model. That fragment is then no case.
        _ => Ok(driver.finish().0.refutation.is_some()),
    }
}
