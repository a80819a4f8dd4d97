//! Choosing among equivalent forms by timing them in the runtime that will run the model.
//!
//! Tuning never edits a graph. It calls the pipeline with different [`Choices`], and returns the fastest set.
//!
//! ```no_run
//! use graphwright::passes::{Options, optimize};
//! use graphwright::target::Target;
//! use graphwright::tune::{TuneOptions, runtime_of, tune};
//!
//! let mut model = graphwright::load("model.onnx")?;
//! let (mut options, mut tuning) = (Options::default(), TuneOptions::default());
//! options.target = Target::OrtCpu;
//! tuning.inputs.push(graphwright::npz::read("inputs.npz")?);
//! let runtime = runtime_of(options.target, 1, "python3".as_ref())?;
//! options.choices = tune(&model, &options, &*runtime, &tuning, |_| {})?.choices;
//! optimize(&mut model, &options)?;
//! # Ok::<(), graphwright::Error>(())
//! ```

// `layers` times each kind of layer by itself, `moves` makes changes to try out of that, and `search` tries them on
// the whole model. `race` decides which of two is faster, and `outputs` whether it is still right.

mod layers;
mod moves;
mod outputs;
mod race;
mod record;
mod search;
mod sizes;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use serde::Serialize;

use crate::error::{Error, Result};
use crate::inputs::{InputOptions, generate_inputs};
use crate::ir::{DimSize, Model};
use crate::passes;
pub use crate::rewrite::choices::Choices;
use crate::runtimes::Tensors;
pub use crate::runtimes::command::TimerCommand;
pub use crate::runtimes::runtime::{Runtime, runtime_of};

/// On what and for how long to tune.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TuneOptions {
    /// Typical inputs. Each set counts alike, however long it takes. A model of fixed sizes needs none.
    pub inputs: Vec<Tensors>,
    /// The search starts no trial that it expects to end later than this. The default is two minutes.
    pub budget: Duration,
    /// The relative difference allowed in floating-point outputs. The default is half of that of `verify`.
    pub tolerance: Option<f64>,
    /// Setting this from another thread or a signal handler ends the search with the best that it has found.
    pub stop: Arc<AtomicBool>,
}

impl Default for TuneOptions {
    fn default() -> TuneOptions {
        TuneOptions { inputs: Vec::new(), budget: Duration::from_secs(120), tolerance: None, stop: Arc::default() }
    }
}

/// What tuning tried and found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Tuning {
    /// The runtime that was timed.
    pub runtime: String,
    /// What to put into [`passes::Options::choices`].
    pub choices: Choices,
    /// The seconds of one run of the model as it was given. For several inputs, times are geometric means.
    pub original_seconds: f64,
    /// The same after optimizing without tuning.
    pub untuned_seconds: f64,
    /// The same with the choices.
    pub tuned_seconds: f64,
    /// How many forms of single layers were timed, to find what is worth a trial.
    pub forms_timed: usize,
    /// The changes that were timed on the whole model, in order.
    pub trials: Vec<Trial>,
    /// Why the search ended.
    pub end: End,
}

/// One change, timed on the whole model against the best choices before it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Trial {
    /// The change, in words.
    pub change: String,
    /// Its time over that without it; `None` if it was not timed.
    pub ratio: Option<f64>,
    /// Whether it was faster beyond the noise, and right.
    pub kept: bool,
    /// Why it could not be used, if it failed or changed the outputs.
    pub fault: Option<String>,
}

/// Why a search ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum End {
    /// Nothing was left to try.
    Finished,
    /// The budget was used up.
    OutOfTime,
    /// [`TuneOptions::stop`] was set.
    Stopped,
}

/// Where a running search stands.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The time since it started.
    pub elapsed: Duration,
    /// The best choices so far.
    pub choices: &'a Choices,
}

/// Finds the choices with which `passes` make the model fastest in `runtime`. It starts from those in `passes`, and
/// returns them unchanged unless it has measured a gain.
///
/// # Errors
/// If the inputs do not suit the model, or the runtime cannot run it, or its outputs cannot be compared. A failure of
/// any other candidate is only a [`Trial::fault`].
pub fn tune(
    model: &Model,
    passes: &passes::Options,
    runtime: &dyn Runtime,
    options: &TuneOptions,
    mut progress: impl FnMut(Progress),
) -> Result<Tuning> {
    let inputs = if options.inputs.is_empty() { vec![inputs_of_fixed_size(model)?] } else { options.inputs.clone() };
    inputs.iter().try_for_each(|inputs| crate::exec::check_feed(model, inputs))?;
    // Only the result is worth proving, which is for the caller to do.
    let passes = &passes::Options { prove: false, ..passes.clone() };
    search::run(model, passes, runtime, &TuneOptions { inputs, ..options.clone() }, &mut progress)
}

/// Which form is fastest depends on the sizes, so dynamic ones are never guessed.
fn inputs_of_fixed_size(model: &Model) -> Result<Tensors> {
    for port in model.required_inputs() {
        let shape = port.info.tensor().and_then(|tensor| tensor.shape.as_ref());
        if !shape.is_some_and(|shape| shape.iter().all(|dim| matches!(dim.size, DimSize::Value(0..)))) {
            let name = &model[port.value()].name;
            return Err(Error::Usage(format!("input `{name}` has dynamic sizes, so tuning needs typical --inputs")));
        }
    }
    generate_inputs(model, &InputOptions::default())
}
