//! The search, in a runtime whose clock is made up, so that no test depends on a real one.

use std::num::NonZeroUsize;
use std::sync::atomic::Ordering;

use super::*;
use crate::check::{Census, Engine, Session, SessionOptions};
use crate::tensor::Tensor;

/// A made-up cost in milliseconds, or a way to fail.
enum Behaviour {
    Takes(u64),
    Crashes,
    Miscomputes,
}

struct Scripted<F>(F);

struct Clocked(Box<dyn Session>, Behaviour);

impl<F: Fn(&dyn Fn(&str) -> u64) -> Behaviour + Send + Sync> Runtime for Scripted<F> {
    fn name(&self) -> String {
        "a script".into()
    }

    fn open(&self, model: &Model) -> Result<Box<dyn Session>> {
        let operators = Census::of(model).operators;
        let behaviour = self.0(&|op| operators.get(op).map_or(0, |&count| count as u64));
        Ok(Box::new(Clocked(Engine::Native.load(model, &SessionOptions::default())?, behaviour)))
    }
}

impl Session for Clocked {
    fn run(&mut self, inputs: &Tensors) -> Result<Tensors> {
        let outputs = self.0.run(inputs)?;
        let spoil = |tensor: &Tensor| {
            let values: Vec<f64> = tensor.to_f64s()?.iter().map(|value| value * 1.001).collect();
            Tensor::from_f64s(tensor.dtype(), tensor.shape(), &values)
        };
        match self.1 {
            Behaviour::Takes(_) => Ok(outputs),
            Behaviour::Crashes => Err(Error::Crashed("the runtime fell over".into())),
            Behaviour::Miscomputes => outputs.iter().map(|(name, tensor)| Ok((name.clone(), spoil(tensor)?))).collect(),
        }
    }

    fn time(&mut self, inputs: &Tensors, times: NonZeroUsize) -> Result<(Tensors, Duration)> {
        let each = if let Behaviour::Takes(milliseconds) = self.1 { milliseconds } else { 1 };
        Ok((self.run(inputs)?, Duration::from_millis(each * times.get() as u64)))
    }
}

/// A Max and a Pow, each of which has one other form.
fn model(batch: &str) -> Model {
    let text = format!(
        r#"<ir_version: 8, opset_import: ["" : 17]> g (float[{batch},8] x) => (float[{batch},8] y)
        <float least = {{-0.5}}, float two = {{2}}> {{ bounded = Max(x, least)  y = Pow(bounded, two) }}"#
    );
    crate::text::parse(&text).unwrap()
}

fn tuned(
    script: impl Fn(&dyn Fn(&str) -> u64) -> Behaviour + Send + Sync,
    options: &TuneOptions,
) -> (Tuning, Vec<String>) {
    let (mut model, mut passes) = (model("2"), passes::Options::default());
    let tuning = tune(&model, &passes, &Scripted(script), options, |_| {}).unwrap();
    passes.choices = tuning.choices.clone();
    passes::optimize(&mut model, &passes).unwrap();
    (tuning, Census::of(&model).operators.into_keys().collect())
}

#[test]
fn a_faster_form_is_kept_and_a_slower_one_is_not() {
    let script = |count: &dyn Fn(&str) -> u64| {
        Behaviour::Takes(40 * count("Pow") + 10 * count("Mul") + 10 * count("Max") + 20 * count("Clip"))
    };
    let (tuning, operators) = tuned(script, &TuneOptions::default());
    assert_eq!(operators, ["Max", "Mul"]);
    assert_eq!((tuning.forms_timed, tuning.end), (2, End::Finished));
    assert!((tuning.tuned_seconds / tuning.original_seconds - 0.4).abs() < 1e-6);
}

#[test]
fn a_form_that_wins_alone_must_win_in_the_model_too() {
    let script =
        |count: &dyn Fn(&str) -> u64| Behaviour::Takes(1 + 40 * count("Pow") + 60 * count("Mul") * count("Max"));
    let (tuning, operators) = tuned(script, &TuneOptions::default());
    assert_eq!(operators, ["Max", "Pow"]);
    assert!(tuning.trials.iter().any(|trial| trial.change.contains("square-as-product") && trial.ratio > Some(1.0)));
}

#[test]
fn a_candidate_that_crashes_or_miscomputes_is_reported_and_passed_over() {
    for (fault, words) in [(false, "fell over"), (true, "is off by")] {
        let script = |count: &dyn Fn(&str) -> u64| match (count("Mul"), fault) {
            (0, _) => Behaviour::Takes(10 * count("Pow") + 40 * count("Max") + 10 * count("Clip")),
            (_, false) => Behaviour::Crashes,
            (_, true) => Behaviour::Miscomputes,
        };
        let (tuning, operators) = tuned(script, &TuneOptions::default());
        assert_eq!(operators, ["Clip", "Pow"]);
        assert!(tuning.trials.iter().filter_map(|trial| trial.fault.as_ref()).any(|fault| fault.contains(words)));
    }
}

#[test]
fn the_budget_and_a_stop_end_the_search_with_the_untuned_model() {
    let (short, stopped) = (TuneOptions { budget: Duration::ZERO, ..TuneOptions::default() }, TuneOptions::default());
    stopped.stop.store(true, Ordering::Relaxed);
    for (options, end) in [(short, End::OutOfTime), (stopped, End::Stopped)] {
        let (tuning, operators) = tuned(|count| Behaviour::Takes(1 + 40 * count("Pow")), &options);
        assert_eq!((tuning.end, operators), (end, vec!["Max".into(), "Pow".into()]));
    }
}

#[test]
fn dynamic_sizes_are_not_guessed() {
    let runtime = Scripted(|_: &dyn Fn(&str) -> u64| Behaviour::Takes(1));
    let refusal =
        tune(&model("N"), &passes::Options::default(), &runtime, &TuneOptions::default(), |_| {}).unwrap_err();
    assert!(refusal.to_string().contains("input `x` has dynamic sizes"));
}
