//! The checks on one sample, with the work that they share.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use graphwright::check::{Engine, Tensors, portability};
use graphwright::convert::{StandardOptions, to_opset, to_standard};
use graphwright::ir::Model;
use graphwright::passes::{self, Level, Options};
use graphwright::rewrite::{Pass, Record};
use graphwright::{Error, onnx};

use super::compare::Closeness;
use super::exceptions::Symptom;
use super::reference::{Agreement, run};
use super::validity::{encode_valid, require_portable};
use super::{Check, Failure, Fault, Judge, Reference, Subject, Verdict, exceptions, inference};
use crate::sample::Sample;

type Answers = Rc<Result<Vec<Tensors>, Error>>;

pub(super) struct Trial<'a> {
    judge: &'a Judge,
    reference: Reference,
    /// The answers so far, by engine and encoded model. Many subjects end in the same model.
    answers: HashMap<(&'static str, Vec<u8>), Answers>,
    pub verdict: Verdict,
}

impl<'a> Trial<'a> {
    /// `None` if ONNX Runtime refuses the sample.
    pub fn new(judge: &'a Judge, sample: &Sample) -> Option<Trial<'a>> {
        (judge.announce)(None);
        let answers = run(Engine::Ort, &sample.model, &sample.feeds).ok()?;
        (judge.announce)(Some(&Subject::Inference));
        let reference = Reference::new(sample.clone(), answers);
        (judge.announce)(None);
        reference.values();
        Some(Trial { judge, reference, answers: HashMap::new(), verdict: Verdict::default() })
    }

    pub fn check(&mut self, subject: Subject) -> Result<(), Box<Failure>> {
        (self.judge.announce)(Some(&subject));
        let outcome = catch_unwind(AssertUnwindSafe(|| self.check_subject(&subject))).unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(Fault::new(Check::Panic, text.unwrap_or_default()))
        });
        outcome.map_err(|fault| Box::new(Failure { sample: self.reference.sample.clone(), subject, fault }))
    }

    /// As [`Trial::check`], with a partly optimized model in place of the original.
    pub fn check_from(&mut self, start: Model, subject: Subject) -> Result<(), Box<Failure>> {
        let answers = onnx::encode(&start).map(|bytes| self.answers_of(Engine::Ort, &start, bytes));
        // A start that does not run is a fault of the passes before, which the levels show.
        let Ok(Ok(answers)) = answers.as_deref() else { return Ok(()) };
        let sample = Sample { model: start, feeds: self.reference.sample.feeds.clone() };
        let original = std::mem::replace(&mut self.reference, Reference::new(sample, answers.clone()));
        let outcome = self.check(subject);
        self.reference = original;
        outcome
    }

    /// Asking all remaining passes for one rewrite is much faster than running each.
    pub fn passes_that_fire_alone(&self) -> Vec<String> {
        let mut options = Options::at(Level::All);
        options.stop_after = Some(1);
        while let Some(pass) =
            self.try_optimize(&options).and_then(|(_, record)| Some(record.rewrites.into_iter().next()?.pass))
        {
            options.skip.push(pass);
        }
        options.skip
    }

    /// The passes that fire only after others have, each with the model that it first fires on.
    pub fn later_passes(&self, alone: &[String]) -> Vec<(String, Model)> {
        let mut options = Options::at(Level::All);
        let rewrites = self.try_optimize(&options).map(|(_, record)| record.rewrites).unwrap_or_default();
        let mut found: Vec<(String, Model)> = Vec::new();
        for (position, rewrite) in rewrites.iter().enumerate() {
            if !alone.contains(&rewrite.pass) && found.iter().all(|(pass, _)| *pass != rewrite.pass) {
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

    fn check_subject(&mut self, subject: &Subject) -> Result<(), Fault> {
        if *subject == Subject::Inference {
            return self.check_inference();
        }
        let options = subject.options();
        let (mut model, record) = self.optimize(&self.reference.sample.model, &options)?;
        self.verdict.rules.extend(record.rewrites.iter().map(|rewrite| (rewrite.pass.clone(), rewrite.rule)));
        let is_portable = |pass: &str| self.judge.pass(pass).is_some_and(Pass::is_portable);
        let was_portable = portability(&self.reference.sample.model).portable;
        let converted = match *subject {
            Subject::Opset(opset) => to_opset(&mut model, opset).map(|_| was_portable),
            Subject::Standard if portability(&model).portable => return Ok(()),
            Subject::Standard => to_standard(&mut model, &StandardOptions::default()).map(|_| true),
            Subject::Native(level) if level != Level::Disable && record.rewrites.is_empty() => return Ok(()),
            Subject::Native(_) => Ok(false),
            _ => {
                if let Some(again) = self.optimize(&model, &options)?.1.rewrites.first() {
                    return Err(Fault::new(Check::Idempotence, format!("`{}` fires again", again.pass)));
                }
                let promised = options.level == Level::Basic || record.rewrites.iter().all(|r| is_portable(&r.pass));
                Ok(was_portable && promised)
            }
        };
        match converted {
            Ok(true) => require_portable(&model)?,
            Ok(false) => {}
            Err(error) => return self.accept_refusal(subject, Check::Error, &error),
        }
        let is_exact = match subject {
            Subject::Pass(name) => self.judge.pass(name).is_some_and(Pass::is_exact),
            _ => options.exact_only,
        };
        let closeness = if is_exact { Closeness::Bits } else { Closeness::Rounding(self.reference.precision()) };
        self.check_answers(subject, &model, closeness)
    }

    fn check_inference(&mut self) -> Result<(), Fault> {
        let (reference, subject) = (&self.reference, &Subject::Inference);
        for (feed, values) in reference.values().iter().enumerate() {
            let claim = inference::false_claim(&reference.sample.model, &reference.facts, values);
            let Some((value, claim)) = claim else { continue };
            let exception = exceptions::find(reference, subject, feed, Some(value), Symptom::Other);
            let exception = exception.ok_or_else(|| Fault::new(Check::Answers, claim))?;
            self.verdict.remarks.insert(format!("exception: {}", exception.name));
        }
        self.verdict.remarks.insert(format!("checked: {}", subject.family()));
        Ok(())
    }

    fn check_answers(&mut self, subject: &Subject, model: &Model, closeness: Closeness) -> Result<(), Fault> {
        let bytes = encode_valid(&self.reference.sample.model, model)?;
        let answers = self.answers_of(subject.engine(), model, bytes);
        let answers = match &*answers {
            Ok(answers) => answers,
            Err(error) => return self.accept_refusal(subject, Check::Refused, error),
        };
        for agreement in self.reference.compare(subject, answers, closeness) {
            self.verdict.remarks.insert(match agreement {
                Agreement::Close => continue,
                Agreement::IllConditioned => "within the reference's own noise".into(),
                Agreement::Excepted(exception) => format!("exception: {}", exception.name),
                Agreement::Different(detail) => return Err(Fault::new(Check::Answers, detail)),
            });
        }
        self.verdict.remarks.insert(format!("checked: {}", subject.family()));
        Ok(())
    }

    /// Counts an error that is no fault: a stated limit, or one that an exception explains.
    fn accept_refusal(&mut self, subject: &Subject, check: Check, error: &Error) -> Result<(), Fault> {
        let mut feeds = 0..self.reference.sample.feeds.len();
        let message = error.to_string();
        let lacks_kernel =
            ["Could not find an implementation", "Failed to find kernel"].iter().any(|part| message.contains(part));
        let remark = if matches!(error.root(), Error::Unsupported(_)) {
            format!("declined as unsupported: {}", subject.family())
        } else if lacks_kernel && matches!(subject, Subject::Opset(_)) {
            "ONNX Runtime has no kernel at the new opset".into()
        } else {
            let exception = feeds
                .find_map(|feed| exceptions::find(&self.reference, subject, feed, None, Symptom::Refusal(&message)));
            format!("exception: {}", exception.ok_or_else(|| Fault::new(check, error))?.name)
        };
        self.verdict.remarks.insert(remark);
        Ok(())
    }

    fn answers_of(&mut self, engine: Engine, model: &Model, bytes: Vec<u8>) -> Answers {
        match self.answers.entry((engine.name(), bytes)) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => new.insert(Rc::new(run(engine, model, &self.reference.sample.feeds))).clone(),
        }
    }
}
