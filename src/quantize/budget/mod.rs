//! Keeping the loss of quantization, or of float16, within a limit.

mod ladders;
mod search;

use serde::Serialize;

pub use self::ladders::{half_within, quantize_within};
use self::search::{Mix, Rung, Search};
use super::loss::{Comparison, LossMeasure};
use super::measure::latency;
use crate::error::{Error, Result};
use crate::inputs::Samples;
use crate::ir::Model;
use crate::passes::Level;
use crate::runtimes::{Engine, SessionOptions, Tensors};
use crate::tensor::Tensor;

/// The float model's outputs are kept up to this size, and computed again beyond it.
const KEPT_BYTES: usize = 1 << 30;

/// A limit on the loss, and how the loss is measured.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Budget {
    /// The most that may be lost, as [`LossMeasure`] defines it for the model.
    pub max_loss: f64,
    /// The inputs to measure on. Calibration must not have used them.
    pub samples: Samples,
    /// The engine that runs and times each mix.
    pub engine: Engine,
    /// How it does so. By default it optimizes the model fully, as it would in use.
    pub session: SessionOptions,
}

/// What the search for a mix of precisions found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct BudgetSearch {
    /// The limit.
    pub max_loss: f64,
    /// What it limits.
    pub measure: LossMeasure,
    /// Whether a mix other than float32 throughout keeps it.
    pub is_met: bool,
    /// The loss of the chosen mix, or else the least of any that was tried.
    pub loss: f64,
    /// How many sets of inputs each mix ran on.
    pub runs: usize,
    /// How many mixes were tried.
    pub trials: usize,
    /// The layers that got more precision, those that lose most first.
    pub raised: Vec<RaisedLayer>,
}

/// A layer that got more precision to keep a budget.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RaisedLayer {
    /// The node's name.
    pub layer: String,
    /// What it has now, such as `float32` or `8-bit blocks`.
    pub precision: String,
    /// The model's loss if this layer alone has the lowest precision.
    pub loss_alone: f64,
}

/// Something whose parts can each take several precisions.
trait Ladders {
    fn rungs(&self) -> Vec<Vec<Rung>>;

    /// A model with the float one's interface.
    fn build(&self, mix: &[usize]) -> Result<Model>;

    /// The layers of an item, and the name of one of its precisions.
    fn describe(&self, item: usize, rung: usize) -> (Vec<&str>, &'static str);
}

impl Budget {
    /// A budget on this engine, with its default number of threads.
    pub fn new(max_loss: f64, samples: Samples, engine: Engine) -> Budget {
        Budget { max_loss, samples, engine, session: SessionOptions { engine_level: Level::All, ..Default::default() } }
    }

    pub(crate) fn check_limit(max_loss: f64) -> Result<()> {
        let refusal = || Error::Usage(format!("the largest loss is a number above 0, not {max_loss}"));
        (max_loss > 0.0 && max_loss.is_finite()).then_some(()).ok_or_else(refusal)
    }

    /// Fails on a budget that no search can use.
    pub(crate) fn check(&self) -> Result<()> {
        Budget::check_limit(self.max_loss)?;
        if self.samples.is_empty() {
            return Err(Error::Usage("a limit on the loss needs real inputs to measure it on".into()));
        }
        Ok(())
    }

    /// The fastest mix that was found within the budget, if there is one.
    fn search(
        &self,
        float: &Model,
        ladders: &impl Ladders,
        mut progress: impl FnMut(usize, usize),
    ) -> Result<(Option<Mix>, BudgetSearch)> {
        self.check()?;
        let (fresh, rungs) = (Comparison::of(float), ladders.rungs());
        // Independent errors add up in their squares, and divergences as they are.
        let power = if fresh.measure() == LossMeasure::RmsError { 2.0 } else { 1.0 };
        let (mut reference, mut kept) = (self.engine.load(float, &self.session)?, Vec::<Tensors>::new());
        let (mut done, total, mut room) = (0, search::most_trials(rungs.len()), KEPT_BYTES);
        let mut search = Search::new(&rungs, self.max_loss.powf(power), |mix: &[usize]| {
            let mut session = self.engine.load(&ladders.build(mix)?, &self.session)?;
            let (mut comparison, mut run) = (fresh.clone(), 0);
            let compare = |inputs: &Tensors| {
                let wanted = kept.get(run).cloned().map_or_else(|| reference.run(inputs), Ok)?;
                if run == kept.len() && room > 0 {
                    room = room.saturating_sub(wanted.values().map(Tensor::byte_len).sum());
                    kept.push(wanted.clone());
                }
                run += 1;
                comparison.add(&wanted, &session.run(inputs)?)
            };
            self.samples.for_each(float, |_, _| {}, compare)?;
            done = total.min(done + 1);
            progress(done, total);
            Ok(comparison.overall().powf(power))
        });

        let mut mixes = search.run()?;
        if let [first, second] = &mixes[..] {
            let models = [&ladders.build(first)?, &ladders.build(second)?];
            let times = latency(models, &self.samples, self.engine, &self.session)?;
            mixes.remove(usize::from(times.before_ms <= times.after_ms));
        }
        let (mix, mut raised) = (mixes.pop(), Vec::new());
        for (item, &rung) in mix.iter().flatten().enumerate().filter(|&(_, &rung)| rung > 0) {
            let ((layers, precision), loss_alone) =
                (ladders.describe(item, rung), search.alone[item].powf(1.0 / power));
            let describe = |layer: &str| RaisedLayer { layer: layer.into(), precision: precision.into(), loss_alone };
            raised.extend(layers.into_iter().map(describe));
        }
        raised.sort_by(|a, b| b.loss_alone.total_cmp(&a.loss_alone));
        let loss = if let Some(mix) = &mix { search.loss(mix)? } else { search.least_loss() };
        let found = BudgetSearch {
            max_loss: self.max_loss,
            measure: fresh.measure(),
            is_met: mix.is_some(),
            loss: loss.powf(1.0 / power),
            runs: self.samples.len(),
            trials: search.trials(),
            raised,
        };
        Ok((mix, found))
    }
}
