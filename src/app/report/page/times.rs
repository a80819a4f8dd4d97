//! Measuring the time of each node.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use serde::Serialize;

use super::level::LevelView;
use crate::check::{Baseline, VerifyOptions};
use crate::error::{Error, Result};
use crate::exec;
use crate::ir::Model;
use crate::runtimes::memory::check_largest_tensor;
use crate::runtimes::ort::{ProfiledRun, profile_runs};
use crate::runtimes::{Engine, Tensors};

/// The first run warms up, and each node gets its median over the others.
const RUNS: NonZeroUsize = NonZeroUsize::new(6).unwrap();
/// Each node is named by its index between two of these. ONNX Runtime adds to the names of the nodes that it inlines.
const MARK: char = '§';

/// The times of the original and of each level, as far as they could be measured.
#[derive(Default, Serialize)]
pub(super) struct Timings {
    method: Option<Method>,
    /// The original's, and then each level's.
    graphs: Vec<Times>,
    /// Why the next graph could not be timed.
    failure: Option<String>,
}

impl Timings {
    pub(super) fn of(original: &Model, views: &[LevelView], options: &VerifyOptions) -> Result<Timings> {
        let mut timings = Timings::default();
        match timings.measure(original, views, options) {
            Err(error) if matches!(error.root(), Error::Interrupted) => return Err(error),
            outcome => timings.failure = outcome.err().map(|error| error.to_string()),
        }
        Ok(timings)
    }

    fn measure(&mut self, original: &Model, views: &[LevelView], options: &VerifyOptions) -> Result<()> {
        let method = self.method.insert(Method::new(original, options)?);
        let (mut times, mut rewrites) = (method.time(original)?, &[][..]);
        self.graphs.push(times.clone());
        for view in views {
            // The same graph twice would only show noise.
            if view.rewrites != rewrites {
                (times, rewrites) = (method.time(&view.optimized)?, &view.rewrites);
            }
            self.graphs.push(times.clone());
        }
        Ok(())
    }
}

/// On what and with what models are timed.
#[derive(Serialize)]
struct Method {
    engine: Engine,
    threads: usize,
    /// The type and shape of each input.
    shapes: Vec<(String, String)>,
    #[serde(skip)]
    inputs: Tensors,
}

/// Seconds in one run.
#[derive(Clone, Serialize)]
struct Times {
    /// By node index. A node that holds subgraphs has only the time that its nodes do not account for.
    nodes: BTreeMap<usize, f64>,
    /// The time of nodes that the engine has made itself, out of an operator for which it has no kernel.
    elsewhere: f64,
}

impl Method {
    /// Takes the first given inputs, or else the larger of the first two sets that verification generates.
    fn new(model: &Model, options: &VerifyOptions) -> Result<Method> {
        let given = options.given.iter().take(1).cloned().collect();
        let options = &VerifyOptions { given, ..options.clone() };
        let Baseline { engine, samples, .. } = Baseline::new(model, options)?;
        let inputs = samples.into_iter().take(2).next_back().map(|sample| sample.inputs).unwrap_or_default();
        Ok(Method {
            // tract cannot time single nodes.
            engine: if engine == Engine::Tract { Engine::Native } else { engine },
            threads: options.threads.unwrap_or(1),
            shapes: inputs.iter().map(|(name, tensor)| (name.clone(), tensor.type_name())).collect(),
            inputs,
        })
    }

    /// Runs a model as it is written, with none of the engine's own fusions.
    fn time(&self, model: &Model) -> Result<Times> {
        let mut marked = model.clone();
        model.all_nodes().into_iter().for_each(|node| marked[node].name = format!("{MARK}{}{MARK}", node.index()));
        let runs = match self.engine {
            Engine::Ort => profile_runs(&marked, &self.inputs, self.threads, RUNS)?,
            _ => self.profile_natively(&marked)?,
        };
        let mut samples = BTreeMap::<Option<usize>, Vec<f64>>::new();
        for (position, run) in runs.iter().skip(1).enumerate() {
            for (name, time) in run {
                let node = name.rsplit(MARK).nth(1).and_then(|index| index.parse().ok());
                samples.entry(node).or_insert_with(|| vec![0.0; runs.len() - 1])[position] += time.as_secs_f64();
            }
        }
        let mut times = Times { nodes: BTreeMap::new(), elsewhere: 0.0 };
        for (node, mut seconds) in samples {
            seconds.sort_by(f64::total_cmp);
            *node.map_or(&mut times.elsewhere, |node| times.nodes.entry(node).or_default()) =
                seconds[seconds.len() / 2];
        }
        times.leave_out_subgraphs(model);
        Ok(times)
    }

    fn profile_natively(&self, model: &Model) -> Result<Vec<ProfiledRun>> {
        check_largest_tensor(model)?;
        let plan = exec::Plan::new(model, &exec::Options::default().with_threads(self.threads).with_fuse(false))?;
        let mut session = plan.session();
        self.inputs.iter().try_for_each(|(name, tensor)| session.set_input(name, tensor))?;
        let named = |step: exec::Timing| (step.label, step.time);
        (0..RUNS.get()).map(|_| Ok(session.profile()?.into_iter().map(named).collect())).collect()
    }
}

impl Times {
    fn leave_out_subgraphs(&mut self, model: &Model) {
        let whole = self.nodes.clone();
        for node in model.all_nodes() {
            let holder = model[model[node].graph()].parent().and_then(|holder| self.nodes.get_mut(&holder.index()));
            if let Some((holder, inner)) = holder.zip(whole.get(&node.index())) {
                *holder = (*holder - inner).max(0.0);
            }
        }
    }
}
