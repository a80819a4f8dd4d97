//! The checks on one sample, with the work that they share.

use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use graphwright::Error;
use graphwright::bytes::Bytes;
use graphwright::check::{Engine, Tensors, portability};
use graphwright::convert::{HalfOptions, StandardOptions, to_half, to_opset, to_standard};
use graphwright::ir::Model;
use graphwright::passes::{self, Level, Options};
use graphwright::rewrite::{Pass, Record};

use super::compare::Tolerance;
use super::files::{Files, load_with_data_file};
use super::reach::require_same_reach;
use super::reference::{Agreement, run, run_each};
use super::site::{Symptom, Work, explain, explain_in_any_run};
use super::validity::{encode, false_declaration, require_portable, require_valid};
use super::{Check, Failure, Fault, Judge, Reference, Scope, Subject, Verdict, inference};
use crate::sample::Sample;

/// An engine's refusal to load a model, or its answers for each feed.
type Answers = Rc<Result<Vec<Result<Tensors, Error>>, Error>>;

type Optimized = Rc<(Model, Record)>;

pub(super) struct Trial<'a> {
    judge: &'a Judge,
    scope: &'a Scope,
    reference: Reference,
    /// The results of the levels, which several subjects start from.
    levels: Vec<(Level, Optimized)>,
    /// The answers so far, by engine and encoded model. Many subjects end in the same model.
    answers: HashMap<(&'static str, Bytes), Answers>,
    /// The encoded models that have passed the checks of their structure, and those that have passed tract's.
    valid: HashSet<Bytes>,
    run_by_tract: HashSet<Bytes>,
    pub verdict: Verdict,
}

impl<'a> Trial<'a> {
    /// `None` if ONNX Runtime refuses the sample.
    pub fn new(judge: &'a Judge, scope: &'a Scope, sample: &Sample) -> Option<Trial<'a>> {
        (judge.announce)(None);
        let (bytes, answers) = (encode(&sample.model).ok()?, run(&sample.model, &sample.feeds).ok()?);
        let known: Answers = Rc::new(Ok(answers.iter().cloned().map(Ok).collect()));
        (judge.announce)(Some(&Subject::Inference));
        let reference = Reference::new(sample.clone(), bytes.clone(), answers);
        (judge.announce)(None);
        reference.values();
        Some(Trial {
            judge,
            scope,
            reference,
            levels: Vec::new(),
            answers: HashMap::from([((Engine::Ort.name(), bytes.clone()), known)]),
            valid: HashSet::from([bytes.clone()]),
            run_by_tract: HashSet::from([bytes]),
            verdict: Verdict::default(),
        })
    }

    pub fn check(&mut self, subject: Subject) -> Result<(), Box<Failure>> {
        (self.judge.announce)(Some(&subject));
        let outcome = catch_unwind(AssertUnwindSafe(|| self.check_subject(&subject))).unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(Fault::new(Check::Panic, text.unwrap_or_default()))
        });
        outcome.map_err(|fault| Box::new(Failure { sample: self.reference.sample.clone(), subject, fault }))
    }

    /// As [`Trial::check`] for one pass, with a partly optimized model in place of the original.
    pub fn check_from(&mut self, start: Model, subject: Subject) -> Result<(), Box<Failure>> {
        // A start that does not run is a fault of the passes before, which the levels show.
        let Ok(bytes) = encode(&start) else { return Ok(()) };
        let Ok(runs) = &*self.answers_of(Engine::Ort, &start, bytes.clone()) else { return Ok(()) };
        let Some(answers) = runs.iter().map(|run| run.as_ref().ok().cloned()).collect() else { return Ok(()) };
        let sample = Sample { model: start, feeds: self.reference.sample.feeds.clone() };
        // A result that passes beside this start may still fail beside the original.
        let passed = (self.valid.clone(), self.run_by_tract.clone());
        let original = std::mem::replace(&mut self.reference, Reference::new(sample, bytes, answers));
        let outcome = self.check(subject);
        (self.reference, (self.valid, self.run_by_tract)) = (original, passed);
        outcome
    }

    /// Asking all remaining passes for one rewrite is much faster than running each.
    pub fn passes_that_fire_alone(&self) -> Vec<String> {
        let mut options = Options::at(Level::All);
        (options.stop_after, options.skip) = (Some(1), self.scope.skipped.clone());
        while let Some(pass) =
            self.try_optimize(&options).and_then(|(_, record)| Some(record.rewrites.into_iter().next()?.pass))
        {
            options.skip.push(pass);
        }
        options.skip.split_off(self.scope.skipped.len())
    }

    /// The passes that fire only after others have, each with the model that it first fires on.
    pub fn later_passes(&mut self, alone: &[String]) -> Vec<(String, Model)> {
        let mut options = Options::at(Level::All);
        let Some(whole) = self.try_optimize(&options).map(Rc::new) else { return Vec::new() };
        self.levels.push((Level::All, whole.clone()));
        let mut found: Vec<(String, Model)> = Vec::new();
        for (position, rewrite) in whole.1.rewrites.iter().enumerate() {
            let is_wanted = !alone.contains(&rewrite.pass) && !self.scope.skipped.contains(&rewrite.pass);
            if is_wanted && found.iter().all(|(pass, _)| *pass != rewrite.pass) {
                options.stop_after = Some(position);
                found.extend(self.try_optimize(&options).map(|(model, _)| (rewrite.pass.clone(), model)));
            }
        }
        found
    }

    /// An error or a panic here shows again when the levels are checked.
    fn try_optimize(&self, options: &Options) -> Option<(Model, Record)> {
        catch_unwind(AssertUnwindSafe(|| self.optimize(&self.reference.sample.model, options).ok())).ok()?
    }

    fn optimize(&self, model: &Model, options: &Options) -> Result<(Model, Record), Fault> {
        let (mut model, mut options) = (model.clone(), options.clone());
        options.custom.clone_from(&self.judge.custom);
        let record = passes::optimize(&mut model, &options).map_err(|error| Fault::new(Check::Error, error))?;
        Ok((model, record))
    }

    /// The original after the passes of a subject.
    fn optimized(&mut self, subject: &Subject) -> Result<Optimized, Fault> {
        let options = subject.options();
        let level =
            Some(options.level).filter(|_| !matches!(subject, Subject::Pass(_) | Subject::Form(..) | Subject::Exact));
        if let Some((_, known)) = self.levels.iter().find(|(known, _)| Some(*known) == level) {
            return Ok(known.clone());
        }
        let optimized = Rc::new(self.optimize(&self.reference.sample.model, &options)?);
        self.levels.extend(level.map(|level| (level, optimized.clone())));
        Ok(optimized)
    }

    fn work(&self, subject: &Subject, record: &Record) -> Work {
        let fired: Vec<String> = record.rewrites.iter().map(|rewrite| rewrite.pass.clone()).collect();
        let all = |holds: fn(&Pass) -> bool| fired.iter().all(|name| self.judge.pass(name).is_some_and(holds));
        Work { subject: subject.clone(), rounds: !all(Pass::is_exact), fuses: !all(Pass::is_portable), fired }
    }

    fn check_proof(&mut self, mut options: Options) -> Result<(), Fault> {
        options.prove = true;
        let proof = self.optimize(&self.reference.sample.model, &options)?.1.proof();
        let remark = if proof.counts.skipped > 0 {
            "undecided: the proof skips a rewrite"
        } else {
            "checked each rewrite by itself"
        };
        self.verdict.remarks.insert(remark.into());
        proof.refutation.map_or(Ok(()), |refutation| Err(Fault::new(Check::Proof, refutation)))
    }

    fn check_subject(&mut self, subject: &Subject) -> Result<(), Fault> {
        match subject {
            Subject::Inference => return self.check_inference(),
            Subject::External => return self.check_external(),
            Subject::Pass(name) if name == super::DECOMPOSE && self.is_refused(subject) => return Ok(()),
            _ => {}
        }
        let optimized = self.optimized(subject)?;
        let (mut model, record) = (optimized.0.clone(), &optimized.1);
        self.verdict.rules.extend(record.rewrites.iter().map(|rewrite| (rewrite.pass.clone(), rewrite.rule)));
        let (work, options) = (self.work(subject, record), subject.options());
        let was_portable = self.reference.is_portable;
        let converted = match *subject {
            Subject::Opset(opset) => to_opset(&mut model, opset).map(|_| was_portable),
            Subject::Standard if portability(&model).portable => return Ok(()),
            Subject::Standard => to_standard(&mut model, &StandardOptions::default()).map(|_| true),
            Subject::Half => to_half(&mut model, &HalfOptions::default()).map(|_| was_portable),
            Subject::Native(level) if level != Level::Disable && work.fired.is_empty() => return Ok(()),
            Subject::Form(pass, _) if work.fired.iter().all(|fired| fired != pass) => return Ok(()),
            Subject::Native(_) => Ok(false),
            _ => {
                if !work.fired.is_empty()
                    && let Some(again) = self.optimize(&model, &options)?.1.rewrites.first()
                {
                    return Err(Fault::new(Check::Idempotence, format!("`{}` fires again", again.pass)));
                }
                Ok(was_portable && (options.level == Level::Basic || !work.fuses))
            }
        };
        let is_standard = match converted {
            Ok(is_standard) => is_standard,
            Err(error) => return self.accept_refusal(&work, None, Check::Error, &error),
        };
        if is_standard {
            require_portable(&model)?;
        }
        let allowed = match subject {
            Subject::Exact => Tolerance::Bits,
            Subject::Pass(name) if self.judge.pass(name).is_some_and(Pass::is_exact) => Tolerance::Bits,
            Subject::Half => Tolerance::Half,
            _ => Tolerance::Rounding(self.reference.precision),
        };
        let (bytes, is_basic) = (encode(&model)?, *subject == Subject::Level(Level::Basic));
        let is_new = self.valid.insert(bytes.clone());
        if is_new {
            require_valid(&self.reference.sample.model, &model, &bytes)?;
        }
        if is_basic {
            require_same_reach(&self.reference.sample.model, &model)?;
        }
        self.check_answers(&work, &model, &bytes, allowed)?;
        if matches!(subject, Subject::Pass(_) | Subject::Level(_) | Subject::Exact) && !work.fired.is_empty() {
            self.check_proof(options.clone())?;
        }
        let files = Files { loaders: &self.judge.loaders, reference: &self.reference, work: &work };
        if is_new {
            self.verdict.remarks.insert(files.check_with_onnx(&bytes)?);
        }
        // From `extended` on, rewrites suit ONNX Runtime, even those that write standard operators.
        let has_reach = is_standard && options.level <= Level::Basic;
        if has_reach && (is_basic || self.scope.tract_runs_all) && self.run_by_tract.insert(bytes.clone()) {
            self.verdict.remarks.extend(files.check_with_tract(&bytes, &self.scope.tract_sizes)?);
        }
        Ok(())
    }

    /// Whether the subject's target refuses the original, as it may for its opset.
    fn is_refused(&self, subject: &Subject) -> bool {
        let outcome = passes::optimize(&mut self.reference.sample.model.clone(), &subject.options());
        outcome.is_err_and(|error| matches!(error.root(), graphwright::Error::Unsupported(_)))
    }

    fn check_inference(&mut self) -> Result<(), Fault> {
        let (reference, work) = (&self.reference, self.work(&Subject::Inference, &Record::default()));
        for (feed, values) in reference.values().iter().enumerate() {
            let claim = inference::false_claim(&reference.sample.model, &reference.facts, values);
            let Some((value, claim)) = claim else { continue };
            let remark = explain(reference, &work, feed, Some(value), Symptom::Claim);
            self.verdict.remarks.insert(remark.ok_or_else(|| Fault::new(Check::Answers, claim))?);
        }
        self.verdict.remarks.insert(format!("checked: {}", work.subject.family()));
        Ok(())
    }

    fn check_external(&mut self) -> Result<(), Fault> {
        let subject = &Subject::External;
        let Some(original) = load_with_data_file(&self.judge.loaders, &self.reference)? else { return Ok(()) };
        let (model, record) = self.optimize(&original, &subject.options())?;
        let work = self.work(subject, &record);
        let files = Files { loaders: &self.judge.loaders, reference: &self.reference, work: &work };
        let (written, remark) = files.save_with_data_file(&model)?;
        self.verdict.remarks.insert(remark);
        self.check_answers(&work, &written, &encode(&written)?, Tolerance::Rounding(self.reference.precision))
    }

    fn check_answers(&mut self, work: &Work, model: &Model, bytes: &Bytes, allowed: Tolerance) -> Result<(), Fault> {
        let answers = self.answers_of(work.subject.engine(), model, bytes.clone());
        let runs = match &*answers {
            Ok(runs) => runs,
            Err(error) => return self.accept_refusal(work, None, Check::Refused, error),
        };
        for (feed, run) in runs.iter().enumerate() {
            match run {
                Ok(found) => self.compare(work, model, feed, found, allowed)?,
                Err(error) => self.accept_refusal(work, Some(feed), Check::Refused, error)?,
            }
        }
        Ok(())
    }

    fn compare(
        &mut self,
        work: &Work,
        model: &Model,
        feed: usize,
        found: &Tensors,
        allowed: Tolerance,
    ) -> Result<(), Fault> {
        for agreement in self.reference.compare(work, feed, found, allowed) {
            self.verdict.remarks.insert(match agreement {
                Agreement::Close => continue,
                Agreement::Explained(remark) => remark,
                Agreement::Different(detail) => return Err(Fault::new(Check::Answers, detail)),
            });
        }
        if let Some(claim) = false_declaration(model, &self.reference.answers[feed])
            && false_declaration(&self.reference.sample.model, &self.reference.answers[feed]).is_none()
        {
            let remark = explain(&self.reference, work, feed, None, Symptom::Claim);
            self.verdict.remarks.insert(remark.ok_or_else(|| Fault::new(Check::Declaration, claim))?);
        }
        self.verdict.remarks.insert(format!("checked: {}", work.subject.family()));
        Ok(())
    }

    /// Counts an error that is no fault. It came in the run of one feed, or else before any run.
    fn accept_refusal(&mut self, work: &Work, feed: Option<usize>, check: Check, error: &Error) -> Result<(), Fault> {
        let message = error.to_string();
        let lacks_kernel =
            ["Could not find an implementation", "Failed to find kernel"].iter().any(|part| message.contains(part));
        let remark = if matches!(error.root(), Error::Unsupported(_)) {
            format!("declined as unsupported: {}", work.subject.family())
        } else if lacks_kernel && matches!(work.subject, Subject::Opset(_)) {
            "ONNX Runtime has no kernel at the new opset".into()
        } else {
            let explained = match feed {
                Some(feed) => explain(&self.reference, work, feed, None, Symptom::FailedRun(&message)),
                None => explain_in_any_run(&self.reference, work, Symptom::Refusal(&message)),
            };
            explained.ok_or_else(|| Fault::new(check, error))?
        };
        self.verdict.remarks.insert(remark);
        Ok(())
    }

    fn answers_of(&mut self, engine: Engine, model: &Model, bytes: Bytes) -> Answers {
        let run = || Rc::new(run_each(engine, model, &self.reference.sample.feeds));
        self.answers.entry((engine.name(), bytes)).or_insert_with(run).clone()
    }
}
