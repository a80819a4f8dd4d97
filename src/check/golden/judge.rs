//! The checks that every golden case goes through.

use super::{Case, Harness, Outcome, expected};
use crate::check::{Verdict, VerifyOptions, bisect, verify};
use crate::error::{Context, Error, Result};
use crate::ir::Model;
use crate::ir::census::Census;
use crate::passes;
use crate::rewrite::Record;
use crate::runtimes::{Engine, ort_dump};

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
        // A conversion is a case's subject even if no pass runs, and ONNX Runtime has no count to compare it with.
        let converts = case.directives.opset.is_some();
        outcome.failures.extend(check_firing(case, &record).filter(|_| !converts || case.pass().is_some()));
        outcome.failures.extend(check_declines(case, &record));
        if let Some(again) = optimize(&optimized, options)?.1.rewrites.first() {
            outcome.failures.push(format!("idempotence: `{}` fires again on the result", again.pass));
        }

        let for_host = self.check_numbers(case, &optimized, outcome)?;
        // Nor has ONNX Runtime a counterpart to a custom pass.
        let is_custom = options.custom.iter().any(|pass| options.selects(pass));
        if self.oracles.contains(&Engine::Ort) && !converts && !is_custom {
            outcome.failures.extend(check_count(case, &for_host));
        }
        Ok(())
    }

    /// Holds the result against the case's model under each oracle. Returns the result for this CPU's block size,
    /// which is the only one that ONNX Runtime runs.
    pub(super) fn check_numbers(&self, case: &Case, optimized: &Model, outcome: &mut Outcome) -> Result<Model> {
        let host_options = passes::Options { block_size: None, ..case.options().clone() };
        let converted = case.converted()?;
        let (for_host, _) = optimize(&converted, &host_options)?;
        let excused = &case.directives.excused;
        if excused.contains(&Engine::Ort) && excused.contains(&Engine::Tract) {
            outcome.failures.push("numbers: every oracle is excused, so nothing checks them".into());
        }
        for &oracle in &self.oracles {
            let (result, options) =
                if oracle == Engine::Ort { (&for_host, &host_options) } else { (optimized, case.options()) };
            let verify = VerifyOptions { engine: Some(oracle), ..case.verify_options() };
            outcome.failures.extend(match (fault(case, result, &verify)?, excused.contains(&oracle)) {
                (Some(fault), false) => {
                    let culprit = match bisect(&converted, options, &verify) {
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

fn check_count(case: &Case, optimized: &Model) -> Option<String> {
    let (level, stated) = (case.directives.options.level, case.directives.ort_count_differs);
    let is_excused = case.directives.excused.contains(&Engine::Ort);
    let theirs = match ort_dump(&case.model, level) {
        Ok(_) | Err(_) if is_excused => return None,
        Ok(dump) => Census::of(&dump),
        Err(_) if stated => return None,
        Err(error) => return Some(format!("node count: there is no dump at level {level}: {error}")),
    };
    let ours = Census::of(optimized);
    match (ours.nodes == theirs.nodes, stated) {
        (true, true) => Some(format!("node count: ONNX Runtime has {} nodes too, so remove `ort-count`", ours.nodes)),
        (false, false) => Some(format!(
            "node count: {} here, {} in ONNX Runtime's dump at level {level}; only here {:?}, only there {:?}; \
             if that is right, say why with `# ort-count:`",
            ours.nodes,
            theirs.nodes,
            ours.surplus_over(&theirs),
            theirs.surplus_over(&ours),
        )),
        _ => None,
    }
}
