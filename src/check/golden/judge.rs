//! The checks that every golden case goes through.

use super::{Case, Harness, Outcome, bits, expected};
use crate::check::{Verdict, VerifyOptions, bisect, verify};
use crate::error::{Context, Error, Result};
use crate::ir::Model;
use crate::passes;
use crate::rewrite::Record;
use crate::runtimes::Engine;

impl Harness {
    pub(super) fn judge(&self, case: &Case, outcome: &mut Outcome) -> Result<()> {
        let options = &case.directives.options;
        let converted = case.converted()?;
        let (optimized, record) = optimize(&converted, options)?;

        let text = expected::render(case, &optimized)?;
        match expected::compare_or_bless(&outcome.path.with_extension(expected::EXTENSION), &text, self.bless)? {
            Some(_) if self.bless => outcome.blessed = true,
            Some(difference) => outcome.failures.push(format!("expected graph: {}", difference.trim_end())),
            None => {}
        }
        // A conversion is a case's subject even if no pass runs.
        let converts = case.directives.opset.is_some();
        outcome.failures.extend(check_firing(case, &record).filter(|_| !converts || case.pass().is_some()));
        outcome.failures.extend(check_declines(case, &record));
        outcome.failures.extend(check_proof(case, &converted)?);
        if let Some(again) = optimize(&optimized, options)?.1.rewrites.first() {
            outcome.failures.push(format!("idempotence: `{}` fires again on the result", again.pass));
        }

        let earlier_failures = outcome.failures.len();
        let for_host = self.check_numbers(case, &optimized, outcome)?;
        // Where the numbers are off already, their last bits add nothing.
        if outcome.failures.len() == earlier_failures && case.directives.tolerance.is_none() {
            for &oracle in self.oracles.iter().filter(|oracle| !case.directives.excused.contains(oracle)) {
                outcome.failures.extend(bits::check(case, &options_for(case, oracle), oracle)?);
            }
        }
        if self.oracles.contains(&Engine::Ort) {
            self.check_counts(case, &for_host, outcome)?;
        }
        Ok(())
    }

    /// Holds the result against the case's model under each oracle. Returns the result for this CPU's block size,
    /// which is the only one that ONNX Runtime runs.
    pub(super) fn check_numbers(&self, case: &Case, optimized: &Model, outcome: &mut Outcome) -> Result<Model> {
        let converted = case.converted()?;
        let (for_host, _) = optimize(&converted, &options_for(case, Engine::Ort))?;
        let excused = &case.directives.excused;
        if excused.contains(&Engine::Ort) && excused.contains(&Engine::Tract) {
            outcome.failures.push("numbers: every oracle is excused, so nothing checks them".into());
        }
        for &oracle in &self.oracles {
            let result = if oracle == Engine::Ort { &for_host } else { optimized };
            let verify = VerifyOptions { engine: Some(oracle), ..case.verify_options() };
            outcome.failures.extend(match (fault(case, result, &verify)?, excused.contains(&oracle)) {
                (Some(fault), false) => {
                    let culprit = match bisect(&converted, &options_for(case, oracle), &verify) {
                        Ok(Some(found)) => format!("\n{}", found.summary()),
                        Err(error) if error.ends_the_work() => return Err(error),
                        // An oracle that cannot run the original leaves nothing to bisect.
                        Ok(None) | Err(_) => String::new(),
                    };
                    Some(format!("numbers under {oracle}: {fault}{culprit}"))
                }
                (None, true) => Some(format!("numbers under {oracle}: they agree, so remove the exception")),
                _ => None,
            });
        }
        Ok(for_host)
    }
}

/// The case's options, with this CPU's block size for ONNX Runtime.
fn options_for(case: &Case, oracle: Engine) -> passes::Options {
    let block_size = case.options().block_size.filter(|_| oracle != Engine::Ort);
    passes::Options { block_size, ..case.options().clone() }
}

pub(super) fn optimize(model: &Model, options: &passes::Options) -> Result<(Model, Record)> {
    let mut optimized = model.clone();
    let record = passes::optimize(&mut optimized, options)?;
    optimized.verify().context(|| "the optimized graph")?;
    Ok((optimized, record))
}

fn concerns(case: &Case, pass: &str) -> bool {
    case.pass().is_none_or(|own| own.name() == pass)
}

fn reasons<'a>(case: &Case, record: &'a Record) -> Vec<&'a str> {
    let own = record.declines.iter().filter(|decline| concerns(case, &decline.pass));
    own.map(|decline| decline.reason.as_str()).collect()
}

fn check_proof(case: &Case, model: &Model) -> Result<Option<String>> {
    let (_, record) = optimize(model, &passes::Options { prove: true, ..case.options().clone() })?;
    Ok(match (record.refutation, case.directives.is_refuted) {
        (Some(refutation), false) => Some(format!("proof: {refutation}")),
        (None, true) => Some("proof: no rewrite is refuted, so remove `no-proof`".into()),
        _ => None,
    })
}

fn check_firing(case: &Case, record: &Record) -> Option<String> {
    match (record.rewrites.iter().find(|rewrite| concerns(case, &rewrite.pass)), case.must_fire()) {
        (None, true) => {
            Some(format!("firing: nothing was rewritten; the recorded reasons are {:?}", reasons(case, record)))
        }
        (Some(rewrite), false) => Some(format!("firing: `{}` fired; if it should, add `# fires: yes`", rewrite.pass)),
        _ => None,
    }
}

fn check_declines(case: &Case, record: &Record) -> Option<String> {
    let reasons = reasons(case, record);
    let missing = case.directives.declines.iter().find(|part| !reasons.iter().any(|reason| reason.contains(*part)))?;
    Some(format!("declines: no reason contains {missing:?}; the recorded reasons are {reasons:?}"))
}

fn fault(case: &Case, optimized: &Model, options: &VerifyOptions) -> Result<Option<String>> {
    match verify(&case.model, optimized, options) {
        // A random output cannot be compared, but the others were.
        Ok(found) if matches!(found.verdict, Verdict::Same | Verdict::Varies) => Ok(None),
        Ok(found) => Ok(Some(found.summary())),
        Err(error) if matches!(error.root(), Error::Usage(_)) => Err(error),
        Err(error) => Ok(Some(error.to_string())),
    }
}
