//! Running a language model token by token, with a cache of keys and values that grows in place.

mod axes;
mod cache;
mod head;
mod ports;
mod progress;

use std::sync::Arc;

use indexmap::IndexMap;

use super::machine::{datum_in, tensor_in};
use super::memory::Datum;
use super::observe::Observer;
use super::session::State;
use super::{Plan, Timing};
use crate::error::{Error, Result};
use crate::tensor::Tensor;
pub use axes::untie_growing_axes;
use head::Head;
use ports::Ports;
use progress::Progress;

/// A session of a language model that remembers the tokens so far.
///
/// It feeds each `present` output back as the `past` input of the same name, and extends the attention mask and the
/// positions.
pub struct Decoder {
    plan: Arc<Plan>,
    ports: Ports,
    head: Option<Head>,
    state: State,
    progress: Option<Progress>,
    /// The logits for the next token of each row, once the model has seen every token.
    logits: Option<Tensor>,
    /// The last tokens that were generated. The model sees them only when more are wanted.
    unseen: Option<Tensor>,
    observer: Option<Observer>,
}

impl Decoder {
    /// Takes a plan, or an `Arc` of one that other decoders share.
    ///
    /// # Errors
    /// [`Error::Usage`] names the input or output that the model lacks to be a decoder, or an axis that needs
    /// [`untie_growing_axes`].
    pub fn new(plan: impl Into<Arc<Plan>>) -> Result<Decoder> {
        let plan = plan.into();
        let (ports, state) = (Ports::of(&plan)?, plan.new_state());
        axes::check_names(&plan.signature, &ports)?;
        let head = Head::of(&plan.program, plan.program.outputs[ports.logits]);
        Ok(Decoder { plan, ports, head, state, progress: None, logits: None, unseen: None, observer: None })
    }

    /// Forgets any earlier tokens, runs a prompt, and returns the logits for the next token of each row.
    ///
    /// Only `input_ids` is required. By default the cache is empty, the mask has only ones, and the positions count
    /// the tokens that the mask shows. Inputs that decoding does not know stay the same in every run.
    pub fn start(&mut self, prompt: &IndexMap<String, Tensor>) -> Result<Tensor> {
        (self.progress, self.logits, self.unseen) = (None, None, None);
        let progress = Progress::start(&self.plan.signature, &self.ports, prompt)?;
        self.run(progress)
    }

    /// Appends tokens of shape batch by length, and returns the logits for the next token of each row.
    pub fn extend(&mut self, tokens: &Tensor) -> Result<Tensor> {
        self.progress.as_ref().ok_or_else(not_started)?.check(tokens)?;
        self.next_logits()?;
        self.advance(tokens)
    }

    /// Appends the likeliest token to each row, `count` times, and returns those tokens as `int64`, batch by count.
    pub fn generate(&mut self, count: usize) -> Result<Tensor> {
        let batch = self.progress.as_ref().ok_or_else(not_started)?.batch;
        let mut columns = Vec::new();
        for _ in 0..count {
            let best = likeliest(&self.next_logits()?)?;
            self.unseen = Some(Tensor::new(&[batch, 1], best.clone())?);
            columns.push(best);
        }
        Tensor::new(&[batch, count], (0..batch).flat_map(|row| columns.iter().map(move |column| column[row])).collect())
    }

    /// Does something with the decoder, and times the steps of all runs that it takes.
    pub(crate) fn profile<T>(&mut self, work: impl FnOnce(&mut Decoder) -> Result<T>) -> Result<(T, Vec<Timing>)> {
        self.observer = Some(Observer::default());
        let (result, observer) = (work(self), self.observer.take());
        Ok((result?, observer.unwrap_or_default().into_timings()))
    }

    fn next_logits(&mut self) -> Result<Tensor> {
        match self.unseen.take() {
            Some(tokens) => self.advance(&tokens),
            None => self.logits.clone().ok_or_else(not_started),
        }
    }

    fn advance(&mut self, tokens: &Tensor) -> Result<Tensor> {
        let mut progress = self.progress.take().ok_or_else(not_started)?;
        progress.append(&self.plan.signature, &self.ports, tokens)?;
        self.run(progress)
    }

    /// A run that fails may have written to the cache, so its progress is dropped.
    fn run(&mut self, mut progress: Progress) -> Result<Tensor> {
        let Decoder { plan, ports, head, state, observer, .. } = self;
        let program = &plan.program;
        self.logits = None;
        state.forget_values();
        for ((&slot, given), input) in program.inputs.iter().zip(&progress.inputs).zip(plan.signature.inputs.values()) {
            if let Some(datum) = given.as_ref().map(Datum::varying).transpose()?.or_else(|| input.default_datum()) {
                state.feed(slot, datum);
            }
        }
        for (cache, &(input, _)) in progress.caches.iter_mut().zip(&ports.caches) {
            state.feed(program.inputs[input], cache.lend(progress.new_tokens)?);
        }
        let (mut rest, mut has_one_token) = (0..program.nodes.len(), false);
        if let Some(Head { position, hidden }) = head.filter(|head| progress.new_tokens > 1 && head.position > 0) {
            state.execute(plan, 0..position, observer.as_mut())?;
            if let Some(last) = progress.last_tokens(&tensor_in(program, &state.live, hidden)) {
                state.feed(hidden, Datum::varying(&last)?);
                has_one_token = true;
            }
            rest.start = position;
        }
        state.execute(plan, rest, observer.as_mut())?;

        for (cache, &(_, position)) in progress.caches.iter_mut().zip(&ports.caches) {
            cache.replace(datum_in(program, &state.live, program.outputs[position])?);
        }
        let logits = tensor_in(program, &state.live, program.outputs[ports.logits]);
        let logits = progress.last_logits(&logits, has_one_token)?;
        state.forget_values();
        (self.progress, self.logits) = (Some(progress), Some(logits.clone()));
        Ok(logits)
    }
}

fn not_started() -> Error {
    Error::Usage("the decoder has no tokens: start it with a prompt, also after a failed run".into())
}

/// The first position of the greatest value in each row.
fn likeliest(logits: &Tensor) -> Result<Vec<i64>> {
    let values = super::quantized::single_precision(logits)
        .ok_or_else(|| Error::Usage(format!("the logits must be float or float16, not {}", logits.dtype())))?;
    let best = |row: &[f32]| {
        let keep =
            |kept: (usize, f32), (token, &value): (usize, &f32)| if value > kept.1 { (token, value) } else { kept };
        if row.iter().fold(false, |found, value| found | value.is_nan()) {
            return Err(Error::Usage("the logits hold NaN, so no token is the likeliest".into()));
        }
        Ok(row.iter().enumerate().fold((0, f32::NEG_INFINITY), keep).0 as i64)
    };
    values.chunks_exact(logits.shape()[1]).map(best).collect()
}

impl std::fmt::Debug for Decoder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Decoder").field("plan", &self.plan).finish_non_exhaustive()
    }
}
