//! What ONNX Runtime makes of the original model, and whether other answers agree with that.

use std::cell::OnceCell;
use std::collections::HashMap;

use graphwright::Result;
use graphwright::check::{Engine, SessionOptions, Tensors};
use graphwright::infer::Facts;
use graphwright::ir::{Model, ValueId, ValueInfo};
use graphwright::tensor::{DType, Tensor};

use super::compare::{Closeness, difference};
use super::exceptions::{self, Exception, Symptom};
use super::{Subject, noise};
use crate::edit::computed_values;
use crate::sample::Sample;

const NOISY_RUNS: usize = 32;

/// The values of the main graph in one run.
pub(crate) type Values = HashMap<ValueId, Tensor>;

/// How some answers stand to the reference's, from best to worst.
pub(super) enum Agreement {
    Close,
    /// They differ, but by no more than the reference does when it rounds otherwise.
    IllConditioned,
    Excepted(&'static Exception),
    Different(String),
}

pub(super) struct Reference {
    pub sample: Sample,
    pub facts: Facts,
    answers: Vec<Tensors>,
    values: OnceCell<Vec<Values>>,
    /// For each feed, the answers of the noisy runs.
    noisy: OnceCell<Vec<Vec<Tensors>>>,
}

/// Runs a model as it is written, on one thread.
pub(super) fn run<'a>(
    engine: Engine,
    model: &Model,
    feeds: impl IntoIterator<Item = &'a Tensors>,
) -> Result<Vec<Tensors>> {
    let mut session = engine.load(model, &one_thread())?;
    feeds.into_iter().map(|feed| session.run(feed)).collect()
}

fn one_thread() -> SessionOptions {
    let mut options = SessionOptions::default();
    options.threads = Some(1);
    options
}

/// The tensors of the main graph for each feed. Only inputs and constants are there if ONNX Runtime refuses.
pub(crate) fn values_of(sample: &Sample, facts: &Facts) -> Vec<Values> {
    let (model, main) = (&sample.model, sample.model.main());
    let mut exposed = model.clone();
    for value in computed_values(model) {
        if !model[value].is_output() && facts.get(value).dtype.is_some() {
            exposed.add_output(main, value, ValueInfo::default());
        }
    }
    let answers = run(Engine::Ort, &exposed, &sample.feeds).unwrap_or_default();
    let values = sample.feeds.iter().enumerate().map(|(position, feed)| {
        let find = |value: ValueId| {
            let (name, stored) = (&model[value].name, model[value].initializer());
            feed.get(name).or_else(|| answers.get(position)?.get(name)).or_else(|| stored?.dense())
        };
        model.values(main).filter_map(|value| Some((value, find(value)?.clone()))).collect()
    });
    values.collect()
}

impl Reference {
    pub fn new(sample: Sample, answers: Vec<Tensors>) -> Reference {
        let facts = Facts::of(&sample.model);
        Reference { sample, facts, answers, values: OnceCell::new(), noisy: OnceCell::new() }
    }

    pub fn values(&self) -> &[Values] {
        self.values.get_or_init(|| values_of(&self.sample, &self.facts))
    }

    fn noisy_answers(&self) -> &[Vec<Tensors>] {
        self.noisy.get_or_init(|| {
            let mut session = Engine::Ort.load(&noise::with_noise(&self.sample.model, &self.facts), &one_thread()).ok();
            let runs = |feed| (0..NOISY_RUNS).filter_map(|_| session.as_mut()?.run(feed).ok()).collect();
            self.sample.feeds.iter().map(runs).collect()
        })
    }

    /// The coarsest float type in the model. No result is more precise than a step before it.
    pub fn precision(&self) -> DType {
        let model = &self.sample.model;
        let graphs = model.roots().flat_map(|root| model.nested_graphs(root));
        let types: Vec<_> = graphs.flat_map(|graph| model.values(graph)).map(|v| self.facts.get(v).dtype).collect();
        let coarse = [DType::BF16, DType::F16, DType::F32].into_iter().find(|&dtype| types.contains(&Some(dtype)));
        coarse.unwrap_or(if types.contains(&None) { DType::F32 } else { DType::F64 })
    }

    /// How each output for each feed agrees.
    pub fn compare(&self, subject: &Subject, answers: &[Tensors], closeness: Closeness) -> Vec<Agreement> {
        let mut agreements = Vec::new();
        for (feed, (wanted, found)) in self.answers.iter().zip(answers).enumerate() {
            agreements.extend(wanted.iter().map(|(name, want)| match found.get(name) {
                Some(got) => self.compare_output(subject, feed, name, [want, got], closeness),
                None => Agreement::Different(format!("`{name}` is missing")),
            }));
        }
        agreements
    }

    fn compare_output(
        &self,
        subject: &Subject,
        feed: usize,
        name: &str,
        [want, got]: [&Tensor; 2],
        closeness: Closeness,
    ) -> Agreement {
        let Some(first) = difference(want, got, closeness, &[]) else { return Agreement::Close };
        let rounding = Closeness::Rounding(self.precision());
        let noisy: Vec<&Tensor> = self.noisy_answers()[feed].iter().filter_map(|run| run.get(name)).collect();
        let suits_single = || difference(want, got, Closeness::Rounding(DType::F32), &noisy).is_none();
        let (detail, symptom) = match difference(want, got, rounding, &noisy) {
            None if closeness == rounding => return Agreement::IllConditioned,
            None => (first.detail, Symptom::Rounding),
            Some(larger) if closeness == Closeness::Rounding(DType::F64) && suits_single() => {
                (larger.detail, Symptom::SinglePrecision)
            }
            Some(larger) if larger.is_finite || closeness != rounding => (larger.detail, Symptom::Other),
            Some(larger) => (larger.detail, Symptom::NotFinite),
        };
        let model = &self.sample.model;
        let output = model[model.main()].outputs().iter().map(|port| port.value()).find(|&v| model[v].name == name);
        match exceptions::find(self, subject, feed, output, symptom) {
            Some(exception) => Agreement::Excepted(exception),
            None => Agreement::Different(format!("`{name}`: {detail}")),
        }
    }
}
