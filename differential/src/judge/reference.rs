//! What ONNX Runtime makes of the original model, and whether other answers agree with that.

use std::cell::OnceCell;
use std::collections::HashMap;

use graphwright::Result;
use graphwright::bytes::Bytes;
use graphwright::check::{Engine, SessionOptions, Tensors, portability};
use graphwright::infer::Facts;
use graphwright::ir::{Model, ValueId, ValueInfo};
use graphwright::tensor::{DType, Tensor};

use super::compare::{Tolerance, difference};
use super::lineage::decisive_nodes;
use super::site::{Symptom, Work, explain};
use super::{half, noise};
use crate::edit::computed_values;
use crate::sample::Sample;

const NOISY_RUNS: usize = 32;

/// The values of the main graph in one run.
pub(crate) type Values = HashMap<ValueId, Tensor>;

/// How some answers stand to the reference's, from best to worst.
pub(super) enum Agreement {
    Close,
    /// They differ, for this reason, which is no fault.
    Explained(String),
    Different(String),
}

pub(super) struct Reference {
    pub sample: Sample,
    /// The encoded model.
    pub bytes: Bytes,
    pub facts: Facts,
    pub is_portable: bool,
    /// The coarsest float type in the model. No result is more precise than a step before it.
    pub precision: DType,
    pub answers: Vec<Tensors>,
    values: OnceCell<Vec<Values>>,
    /// For each feed, the answers of the noisy runs.
    noisy: OnceCell<Vec<Vec<Tensors>>>,
    /// The same, with the noise of a conversion to float16.
    noisy_in_half: OnceCell<Vec<Vec<Tensors>>>,
    pub passes_checker: OnceCell<bool>,
    /// For each kind of [`Sizes`](super::loaders::Sizes).
    pub runs_in_tract: [OnceCell<bool>; 2],
}

/// Loads a model as it is written, and runs it on each feed, on one thread.
pub(super) fn run_each(engine: Engine, model: &Model, feeds: &[Tensors]) -> Result<Vec<Result<Tensors>>> {
    let mut session = engine.load(model, &one_thread())?;
    Ok(feeds.iter().map(|feed| session.run(feed)).collect())
}

/// ONNX Runtime's answers, if it has them for every feed.
pub(super) fn run(model: &Model, feeds: &[Tensors]) -> Result<Vec<Tensors>> {
    run_each(Engine::Ort, model, feeds)?.into_iter().collect()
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
    let answers = run(&exposed, &sample.feeds).unwrap_or_default();
    let values = sample.feeds.iter().enumerate().map(|(position, feed)| {
        let find = |value: ValueId| {
            let (name, stored) = (&model[value].name, model[value].initializer());
            feed.get(name).or_else(|| answers.get(position)?.get(name)).or_else(|| stored?.dense())
        };
        model.values(main).filter_map(|value| Some((value, find(value)?.clone()))).collect()
    });
    values.collect()
}

fn coarsest_type(model: &Model, facts: &Facts) -> DType {
    let graphs = model.roots().flat_map(|root| model.nested_graphs(root));
    let types: Vec<_> = graphs.flat_map(|graph| model.values(graph)).map(|value| facts.get(value).dtype).collect();
    let coarse = [DType::BF16, DType::F16, DType::F32].into_iter().find(|&dtype| types.contains(&Some(dtype)));
    coarse.unwrap_or(if types.contains(&None) { DType::F32 } else { DType::F64 })
}

impl Reference {
    pub fn new(sample: Sample, bytes: Bytes, answers: Vec<Tensors>) -> Reference {
        let facts = Facts::of(&sample.model);
        Reference {
            is_portable: portability(&sample.model).portable,
            precision: coarsest_type(&sample.model, &facts),
            sample,
            bytes,
            facts,
            answers,
            values: OnceCell::new(),
            noisy: OnceCell::new(),
            noisy_in_half: OnceCell::new(),
            passes_checker: OnceCell::new(),
            runs_in_tract: Default::default(),
        }
    }

    pub fn values(&self) -> &[Values] {
        self.values.get_or_init(|| values_of(&self.sample, &self.facts))
    }

    fn noisy_answers(&self, allowed: Tolerance) -> &[Vec<Tensors>] {
        let answers_of = |noisy: Model| {
            let mut session = Engine::Ort.load(&noisy, &one_thread()).ok();
            let runs = |feed| (0..NOISY_RUNS).filter_map(|_| session.as_mut()?.run(feed).ok()).collect();
            self.sample.feeds.iter().map(runs).collect()
        };
        let (known, steady, single): (_, fn(&Model, &Facts) -> _, _) = match allowed {
            Tolerance::Half => (&self.noisy_in_half, half::steady_nodes, DType::F16),
            _ => (&self.noisy, decisive_nodes, DType::F32),
        };
        known.get_or_init(|| {
            let model = &noise::without_calls(&self.sample.model);
            let facts = &Facts::of(model);
            answers_of(noise::with_noise(model, facts, &steady(model, facts), single))
        })
    }

    /// How each output for one feed agrees.
    pub fn compare(&self, work: &Work, feed: usize, found: &Tensors, allowed: Tolerance) -> Vec<Agreement> {
        let agreement = |(name, want): (&String, _)| match found.get(name) {
            Some(got) => self.compare_output(work, feed, name, [want, got], allowed),
            None => Agreement::Different(format!("`{name}` is missing")),
        };
        self.answers[feed].iter().map(agreement).collect()
    }

    fn compare_output(
        &self,
        work: &Work,
        feed: usize,
        name: &str,
        [want, got]: [&Tensor; 2],
        allowed: Tolerance,
    ) -> Agreement {
        let Some(first) = difference(want, got, allowed, &[]) else { return Agreement::Close };
        let model = &self.sample.model;
        let output = model[model.main()].outputs().iter().map(|port| port.value()).find(|&v| model[v].name == name);
        if allowed == Tolerance::Half && !half::can_keep(self, feed, output) {
            return Agreement::Explained("beyond what float16 can keep".into());
        }
        let rounding = if allowed == Tolerance::Bits { Tolerance::Rounding(self.precision) } else { allowed };
        let noisy: Vec<&Tensor> = self.noisy_answers(allowed)[feed].iter().filter_map(|run| run.get(name)).collect();
        let suits_single = || difference(want, got, Tolerance::Rounding(DType::F32), &noisy).is_none();
        let (detail, symptom) = match difference(want, got, rounding, &noisy) {
            None if allowed == rounding => return Agreement::Explained("within the reference's own noise".into()),
            None => (first.detail, Symptom::Rounding),
            Some(larger) if allowed == Tolerance::Rounding(DType::F64) && suits_single() => {
                (larger.detail, Symptom::SinglePrecision)
            }
            Some(larger) => (larger.detail, Symptom::Elements(larger.worst)),
        };
        explain(self, work, feed, output, symptom)
            .map_or_else(|| Agreement::Different(format!("`{name}`: {detail}")), Agreement::Explained)
    }
}
