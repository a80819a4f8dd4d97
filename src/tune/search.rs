//! Trying changes on the whole model, and keeping each one that makes it faster.

use std::borrow::Cow;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use indexmap::IndexSet;
use rustc_hash::FxHashSet;

use super::layers::{self, Bench, Layer};
use super::moves::{self, Move};
use super::outputs::Reference;
use super::race::{Contender, race};
use super::{End, Progress, Trial, TuneOptions, Tuning, sizes};
use crate::check::verify::determinism::Seeds;
use crate::error::{Context, Result};
use crate::ir::Model;
use crate::passes;
use crate::rewrite::choices::{Choice, Choices};
use crate::rewrite::{Decline, Record};
use crate::runtimes::runtime::Runtime;

const TURN: Duration = Duration::from_millis(20);

/// The share of the budget after which no more layers are timed alone.
const SHARE_FOR_LAYERS: f64 = 0.4;

/// Builds and loads the model for a set of choices.
struct Workshop<'a> {
    model: &'a Model,
    passes: &'a passes::Options,
    runtime: &'a dyn Runtime,
    options: &'a TuneOptions,
    /// With these, the random nodes of all candidates draw alike.
    seeds: Seeds,
}

struct Candidate<'a> {
    choices: Choices,
    model: Model,
    record: Record,
    contender: Contender<'a>,
}

impl<'a> Workshop<'a> {
    fn load(&self, model: &Model) -> Result<Contender<'a>> {
        let mut seeded = Cow::Borrowed(model);
        self.seeds.apply(&mut seeded);
        Contender::open(self.runtime, &seeded, &self.options.inputs, TURN)
    }

    fn optimize(&self, choices: &Choices) -> Result<(Model, Record)> {
        let mut model = self.model.clone();
        let options = passes::Options { choices: choices.clone(), ..self.passes.clone() };
        let record = passes::survey(&mut model, &options)?;
        Ok((model, record))
    }

    fn enter(&self, choices: Choices, (model, record): (Model, Record)) -> Result<Candidate<'a>> {
        Ok(Candidate { contender: self.load(&model)?, choices, model, record })
    }
}

struct Search<'a> {
    workshop: Workshop<'a>,
    reference: Reference,
    best: Candidate<'a>,
    tuning: Tuning,
    tried: FxHashSet<Choices>,
    offered: FxHashSet<Choice>,
    start: Instant,
    /// How long the last trial took, which is the estimate for the next one and for the last check.
    trial_time: Duration,
    progress: &'a mut dyn FnMut(Progress),
}

pub(super) fn run<'a>(
    model: &'a Model,
    passes: &'a passes::Options,
    runtime: &'a dyn Runtime,
    options: &'a TuneOptions,
    progress: &'a mut dyn FnMut(Progress),
) -> Result<Tuning> {
    let (start, workshop) = (Instant::now(), Workshop { model, passes, runtime, options, seeds: Seeds::of(model) });
    let mut untuned = workshop.enter(passes.choices.clone(), workshop.optimize(&passes.choices)?)?;
    // A model may need optimizing before its runtime can load it at all.
    let mut original = workshop
        .load(model)
        .or_else(|error| if error.ends_the_work() { Err(error) } else { workshop.load(&untuned.model) })?;
    let reference =
        Reference::new(model, std::mem::take(&mut original.outputs), &untuned.contender.outputs, options.tolerance)?;
    let first = race(&mut original, &mut untuned.contender)?;
    drop(original);

    let tuning = Tuning {
        runtime: runtime.name(),
        choices: passes.choices.clone(),
        original_seconds: first.ratio * first.seconds,
        untuned_seconds: first.seconds,
        tuned_seconds: first.seconds,
        forms_timed: 0,
        trials: Vec::new(),
        end: End::Finished,
    };
    let (tried, offered, trial_time) =
        ([passes.choices.clone()].into_iter().collect(), FxHashSet::default(), start.elapsed());
    let untuned_model = untuned.model.clone();
    let mut search = Search { workshop, reference, best: untuned, tuning, tried, offered, start, trial_time, progress };
    let mut omissions = omissions(&search.best.record, passes, first.challenger_wins);
    // A new form has layers of its own, which may have further forms.
    loop {
        let layers = search.time_new_layers()?;
        let moves = [moves::by_pass(&layers), std::mem::take(&mut omissions), moves::by_layer(&layers)];
        if moves.iter().all(Vec::is_empty) || search.tuning.end != End::Finished {
            return search.confirm(&untuned_model);
        }
        moves.iter().flatten().try_for_each(|change| search.try_move(change))?;
    }
}

/// Leaving out the passes that trade one kernel for another, or any pass if nothing else explains a slower model.
fn omissions(record: &Record, options: &passes::Options, is_slower: bool) -> Vec<Move> {
    let fired: IndexSet<&str> = record.rewrites.iter().map(|rewrite| &*rewrite.pass).collect();
    let fired = || fired.iter().filter_map(|name| passes::find(name).ok()).filter(|pass| !pass.is_alternative());
    let doubtful = fired().filter(|pass| !pass.is_portable() || passes::is_late(pass));
    let has_fusions = fired().any(|pass| !pass.is_portable());
    let others = fired().rev().filter(|_| is_slower && !has_fusions);
    let mut moves: Vec<Move> =
        doubtful.chain(others).map(|pass| Move::Take(vec![Choice::leaving_out(pass.name())])).collect();
    if has_fusions {
        let fusions = passes::all().filter(|pass| !pass.is_portable() && options.selects(pass));
        moves.push(Move::Take(fusions.map(|pass| Choice::leaving_out(pass.name())).collect()));
    }
    moves
}

impl Search<'_> {
    /// Reports progress, and says whether there is time for another trial and the last check.
    fn goes_on(&mut self) -> bool {
        let (elapsed, options) = (self.start.elapsed(), self.workshop.options);
        (self.progress)(Progress { elapsed, choices: &self.best.choices });
        if options.stop.load(Ordering::Relaxed) {
            self.tuning.end = End::Stopped;
        } else if elapsed + 2 * self.trial_time > options.budget {
            self.tuning.end = End::OutOfTime;
        }
        self.tuning.end == End::Finished
    }

    fn time_new_layers(&mut self) -> Result<Vec<Layer>> {
        let (model, offers) = (self.best.model.clone(), std::mem::take(&mut self.best.record.offers));
        let groups = layers::group(offers.iter().filter(|offer| !self.offered.contains(&offer.choice)));
        self.offered.extend(offers.iter().map(|offer| offer.choice.clone()));
        if groups.is_empty() || !self.goes_on() {
            return Ok(Vec::new());
        }
        let Workshop { passes, runtime, options, .. } = self.workshop;
        let examples: Vec<_> = groups.iter().map(|forms| forms[0][0]).collect();
        let shapes = unless_failed(sizes::measure(&model, &examples, runtime, &options.inputs))?.unwrap_or_default();
        let (seconds, sets_of_inputs) = (self.tuning.untuned_seconds, options.inputs.len());
        let bench = Bench { model: &model, seconds, shapes, sets_of_inputs, passes, runtime };

        let deadline =
            self.start.elapsed() + options.budget.saturating_sub(self.start.elapsed()).mul_f64(SHARE_FOR_LAYERS);
        let mut layers: Vec<Layer> = groups.iter().map(Layer::untimed).collect();
        for (layer, example) in layers.iter_mut().zip(examples) {
            if self.goes_on() && self.start.elapsed() < deadline {
                unless_failed(bench.time(layer, example))?;
                self.tuning.forms_timed += layer.forms.iter().filter(|(_, ratio)| ratio.is_some()).count();
            }
        }
        Ok(layers)
    }

    fn try_move(&mut self, change: &Move) -> Result<()> {
        let (choices, change) = change.apply(&self.best.choices);
        if self.tried.contains(&choices) || !self.goes_on() {
            return Ok(());
        }
        self.tried.insert(choices.clone());
        let (start, mut trial) = (Instant::now(), Trial { change, ratio: None, kept: false, fault: None });
        if let Err(error) = self.challenge(choices, &mut trial) {
            if error.ends_the_work() {
                return Err(error);
            }
            trial.fault = Some(error.to_string());
        }
        self.trial_time = start.elapsed();
        self.tuning.trials.push(trial);
        Ok(())
    }

    fn challenge(&mut self, choices: Choices, trial: &mut Trial) -> Result<()> {
        let (model, record) = self.workshop.optimize(&choices)?;
        // The driver may decline a form that a rule has offered.
        let has_fired = |choice: &Choice| record.rewrites.iter().any(|rewrite| rewrite.pass == choice.pass);
        let mut new = choices.0.difference(&self.best.choices.0).filter(|choice| !choice.leaves_out());
        if let Some(choice) = new.find(|choice| !has_fired(choice)) {
            let is_offered = |node| record.offers.iter().any(|offer| offer.node == node && offer.choice == *choice);
            let is_about_it = |decline: &&Decline| decline.pass == choice.pass && is_offered(decline.node);
            trial.fault = record.declines.iter().find(is_about_it).map(|decline| decline.reason.clone());
            trial.fault.get_or_insert_with(|| "it does not apply".into());
            return Ok(());
        }
        let mut candidate = self.workshop.enter(choices, (model, record))?;
        trial.fault = self.reference.fault(&std::mem::take(&mut candidate.contender.outputs));
        if trial.fault.is_none() {
            let outcome = race(&mut candidate.contender, &mut self.best.contender)?;
            (trial.ratio, trial.kept) = (Some(outcome.ratio), outcome.challenger_wins);
        }
        if trial.kept {
            self.best = candidate;
        }
        Ok(())
    }

    /// Races the best against the untuned model once more, both loaded afresh, since a lucky win could have led astray.
    fn confirm(self, untuned: &Model) -> Result<Tuning> {
        let Search { workshop, best: Candidate { choices, model, record, contender }, mut tuning, .. } = self;
        drop(contender);
        if choices == tuning.choices {
            return Ok(tuning);
        }
        let raced = || race(&mut workshop.load(&model)?, &mut workshop.load(untuned)?);
        let outcome = raced().context(|| "the last check of the tuned model")?;
        let (ratio, kept) = (Some(outcome.ratio), outcome.challenger_wins);
        tuning.trials.push(Trial {
            change: "all that was kept, against the untuned model".into(),
            ratio,
            kept,
            fault: None,
        });
        if kept {
            let fired: FxHashSet<&str> = record.rewrites.iter().map(|rewrite| &*rewrite.pass).collect();
            tuning.choices = Choices(
                choices.0.into_iter().filter(|choice| choice.leaves_out() || fired.contains(&*choice.pass)).collect(),
            );
            tuning.tuned_seconds *= outcome.ratio;
        }
        Ok(tuning)
    }
}

/// Timing layers alone only saves trials, so the search goes on without it.
pub(super) fn unless_failed<T>(result: Result<T>) -> Result<Option<T>> {
    result.map(Some).or_else(|error| if error.ends_the_work() { Err(error) } else { Ok(None) })
}
