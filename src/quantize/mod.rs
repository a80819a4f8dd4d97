//! Quantization: static and dynamic int8, and weights in blocks.
//!
//! [`survey`] gives each [layer](layers) a format, and layers that share a weight form a [`unit`](mod@unit). The
//! [`plan`] [walks](walk) the samples through the float model, [fits](fitting) each unit to its input, and has the
//! weights [rounded](rounding). No unit depends on how another is rounded, so [`write`](mod@write) can put any mix of
//! them into the model, and the [`budget`] can search among those mixes.

mod budget;
mod calibration;
mod equalize;
mod extent;
mod fitting;
mod histogram;
mod identity;
mod kernels;
mod layers;
mod loss;
mod measure;
mod options;
mod patches;
mod plan;
mod ranges;
mod rounding;
mod survey;
mod unit;
mod walk;
mod write;

use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::FxHashSet;
use serde::Serialize;

pub use self::budget::{Budget, BudgetSearch, RaisedLayer, half_within, quantize_within};
pub use self::calibration::Calibration;
pub use self::histogram::RangeMethod;
use self::identity::Identity;
pub use self::kernels::{RuntimeLayers, runtime_layers};
pub(crate) use self::layers::is_quantized;
use self::layers::{Layer, Makeup};
pub use self::loss::{LossMeasure, OutputLoss};
pub(crate) use self::measure::{Latency, latency};
pub use self::measure::{LayerLoss, QuantizationLoss, calibrate, quantization_loss};
use self::options::Recipe;
pub use self::options::{QuantizeOptions, QuantizedForm, Scheme};
use self::plan::Plan;
use self::unit::Unit;
use crate::convert::{OpsetChange, constants, to_opset};
use crate::error::{Context, Result, unsupported};
use crate::infer::Facts;
use crate::inputs::Samples;
use crate::ir::{Model, NodeId, ValueInfo};
use crate::passes::{self, Level};
use crate::runtimes::SessionOptions;
use crate::target::Target;
use crate::tensor::DType;

/// The first opset with a scale for each channel.
const LEAST_OPSET: i64 = 13;

/// The first opset with a scale for each block, and with 4-bit integers.
const BLOCK_OPSET: i64 = 21;

/// A float model that is ready to be calibrated and quantized.
pub struct Quantizer {
    model: Model,
    facts: Facts,
    makeup: Makeup,
    target: Target,
    identity: Identity,
    raised: Option<OpsetChange>,
}

/// A quantized model, and an account of its layers.
#[derive(Clone, Debug)]
pub struct Quantized {
    /// The result.
    pub model: Model,
    /// The layers that stay as they were.
    pub skipped: Vec<SkippedLayer>,
    plan: Arc<Plan>,
    /// Those of the plan's units that are in the result, each in its final format.
    units: Vec<Unit>,
}

/// A layer that was not quantized.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SkippedLayer {
    /// The node's name.
    pub layer: String,
    /// Why not.
    pub reason: String,
}

impl SkippedLayer {
    fn new(model: &Model, node: NodeId, reason: &str) -> SkippedLayer {
        SkippedLayer { layer: model.label(node).into(), reason: reason.into() }
    }
}

impl Quantizer {
    /// Optimizes a model, to level `basic` at most, so that its weights are final before they are rounded.
    /// An opset below 13 is raised to that first. The result will be written for the target of `passes`.
    ///
    /// # Errors
    /// If the model has no layer, or is quantized already.
    pub fn new(given: Model, passes: &passes::Options) -> Result<Quantizer> {
        if is_quantized(&given) {
            return Err(unsupported!("the model is quantized already"));
        }
        let mut converted = given.clone();
        if passes.freeze_initializers {
            converted.freeze_defaults();
        }
        let raised = (given.opset() < LEAST_OPSET).then(|| to_opset(&mut converted, LEAST_OPSET)).transpose()?;
        constants::allow_unlisted(&mut converted);

        let mut model = converted.clone();
        let passes = passes::Options { level: passes.level.min(Level::Basic), ..passes.clone() };
        let record = passes::optimize(&mut model, &passes)?;
        model.make_names_unique();
        let facts = Facts::of(&model);
        let layers = Layer::all(&model, &facts);
        if layers.is_empty() {
            let operators = layers::operators().join(", ");
            return Err(unsupported!("nothing can be quantized: the model has no layer of {operators}"));
        }
        let (identity, makeup) = (Identity::of(&given, &converted, &model, &record), Makeup::of(&model, &layers));
        Ok(Quantizer { model, facts, makeup, target: passes.target, identity, raised })
    }

    /// The conversion that an old opset needed.
    pub fn opset_change(&self) -> Option<&OpsetChange> {
        self.raised.as_ref()
    }

    /// The optimized float model. Ranges and layers go by the names in here.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// The float model, with every float32 tensor that its main graph computes as an output.
    pub fn probe(&self) -> Model {
        let (mut probe, main) = (self.model.clone(), self.model.main());
        let outputs: FxHashSet<_> = self.model[main].outputs().iter().map(|port| port.value()).collect();
        for value in self.model.values(main).filter(|value| !outputs.contains(value)) {
            if self.model[value].producer().is_some() && self.facts.get(value).dtype == Some(DType::F32) {
                probe.add_output(main, value, ValueInfo::of_tensor(DType::F32, None));
            }
        }
        probe
    }

    /// A calibration of this model that has observed nothing yet. Only [`Scheme::Static`] needs more.
    pub fn new_calibration(&self) -> Calibration {
        Calibration::empty(self.identity.clone())
    }

    /// Reads a cache, and refuses it unless it was made for this very model.
    pub fn load_calibration(&self, path: &Path) -> Result<Calibration> {
        Calibration::read(path).and_then(|read| read.carried_to(&self.identity)).context(|| path.display())
    }

    /// The scheme that these options lead to, with or without samples or a calibration.
    ///
    /// # Errors
    /// If the options do not fit together, an exclusion matches no layer, or the scheme needs samples.
    pub fn scheme(&self, options: &QuantizeOptions, has_samples: bool) -> Result<Scheme> {
        excluded(&self.model, &self.facts, options)?;
        Ok(Recipe::of(options, &self.makeup, self.target, has_samples)?.scheme)
    }

    /// Quantizes every layer that can be, knowing no more of its input than the calibration's ranges.
    ///
    /// # Errors
    /// As for [`Quantizer::scheme`]; or if the calibration is another model's, or no layer is left to quantize.
    pub fn quantize(&self, calibration: &Calibration, options: &QuantizeOptions) -> Result<Quantized> {
        self.quantize_with(calibration, options, &Samples::default(), &SessionOptions::default(), |_, _| {})
    }

    /// As [`Quantizer::quantize`], but loses less, since each layer is fitted to its inputs in `samples`.
    /// `progress` is told how many weights are done, and of how many.
    pub fn quantize_with(
        &self,
        calibration: &Calibration,
        options: &QuantizeOptions,
        samples: &Samples,
        session: &SessionOptions,
        progress: impl FnMut(usize, usize),
    ) -> Result<Quantized> {
        let calibration = &calibration.carried_to(&self.identity)?;
        let recipe = Recipe::of(options, &self.makeup, self.target, calibration.runs() > 0 || !samples.is_empty())?;
        let mut model = self.model.clone();
        if recipe.scheme == Scheme::Weights && !recipe.has_block_operators() && model.opset() < BLOCK_OPSET {
            to_opset(&mut model, BLOCK_OPSET).context(|| "blocks in standard ONNX need opset 21")?;
            model.make_names_unique();
        }
        let facts = Facts::of(&model);
        let excluded = excluded(&model, &facts, options)?;
        let mut plan = Plan::new(model, &facts, recipe, calibration, &excluded)?;
        plan.round(&facts, samples, session, progress)?;
        if let ([], [SkippedLayer { layer, reason }, ..]) = (&plan.units[..], &plan.skipped[..]) {
            return Err(unsupported!("no layer can be quantized; the first is `{layer}`: {reason}"));
        }
        let (units, skipped) = (plan.units.clone(), plan.skipped.clone());
        Quantized::assemble(Arc::new(plan), units, skipped)
    }
}

fn excluded(model: &Model, facts: &Facts, options: &QuantizeOptions) -> Result<FxHashSet<NodeId>> {
    let layers: Vec<NodeId> = Layer::all(model, facts).iter().map(|layer| layer.node).collect();
    let mut excluded = FxHashSet::default();
    for pattern in &options.exclude {
        if layers::operators().contains(&pattern.as_str()) {
            excluded.extend(layers.iter().filter(|&&node| model[node].op().is(pattern)));
        } else {
            excluded.extend(model.find_nodes(&layers, pattern).context(|| "the layers to exclude")?);
        }
    }
    Ok(excluded)
}

impl Quantized {
    fn assemble(plan: Arc<Plan>, units: Vec<Unit>, skipped: Vec<SkippedLayer>) -> Result<Quantized> {
        Ok(Quantized { model: write::assemble(&plan, &Vec::from_iter(&units))?, skipped, plan, units })
    }

    /// How many layers have integer weights, or compute in integers.
    pub fn layer_count(&self) -> usize {
        self.units.iter().map(|unit| unit.layers.len()).sum()
    }

    #[cfg(feature = "app")]
    pub(crate) fn has_four_bits(&self) -> bool {
        self.units.iter().any(|unit| unit.format == unit::Format::Blocks { bits: 4 })
    }

    /// How many layers have each precision, such as `static int8` or `4-bit blocks`.
    pub fn precisions(&self) -> IndexMap<&'static str, usize> {
        let mut counts = IndexMap::new();
        self.units.iter().for_each(|unit| *counts.entry(unit.format.name()).or_default() += unit.layers.len());
        counts
    }
}
