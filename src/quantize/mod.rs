//! Static int8 quantization in Q/DQ form: symmetric, with a scale for each channel of a weight.
//!
//! [`calibrate`] runs the [`Quantizer`]'s probe on an engine, and [`quantization_loss`] measures the result.

mod calibration;
mod histogram;
mod identity;
mod layers;
mod measure;
mod pairs;
mod rounding;
mod scales;

use std::path::Path;

use rustc_hash::FxHashSet;
use serde::Serialize;

pub use self::calibration::Calibration;
pub use self::histogram::RangeMethod;
use self::identity::Identity;
use self::layers::{Layer, Planner};
pub use self::measure::{LayerLoss, OutputLoss, QuantizationLoss, calibrate, quantization_loss};
use self::pairs::Pairs;
use crate::convert::{OpsetChange, constants, to_opset};
use crate::error::{Context, Error, Result, unsupported};
use crate::infer::{self, Facts};
use crate::ir::{Model, NodeId, Use, ValueId, ValueInfo};
use crate::passes::{self, Level};
use crate::tensor::DType;

/// The first opset with a scale for each channel.
const LEAST_OPSET: i64 = 13;

/// Where the QuantizeLinear and DequantizeLinear nodes go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum QuantizedForm {
    /// Weights are stored as int8 and biases as int32, and a convolution's output is rounded too.
    #[default]
    Compact,
    /// Weights and biases stay float32. Each factor of each layer gets a pair of its own, and no output does.
    TensorRt,
}

/// How [`Quantizer::quantize`] works.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct QuantizeOptions {
    /// How the ranges of activations are chosen.
    pub method: RangeMethod,
    /// Where the pairs go.
    pub form: QuantizedForm,
    /// The layers to leave in float32: operators, or names as for [`Model::find_nodes`].
    pub exclude: Vec<String>,
}

/// A float model that is ready to be calibrated and quantized.
pub struct Quantizer {
    model: Model,
    facts: Facts,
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
    layers: Vec<Layer>,
    form: QuantizedForm,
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

/// A layer, and the two outputs of [`Quantizer::twins`] that hold its result.
pub(crate) struct Twin {
    pub node: NodeId,
    pub exact: String,
    pub rounded: String,
}

impl Quantizer {
    /// Optimizes a model, to level `basic` at most, so that its weights are final before they are rounded.
    /// An opset below 13 is raised to that first.
    pub fn new(given: Model, passes: &passes::Options) -> Result<Quantizer> {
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
        let identity = Identity::of(&given, &converted, &model, &record);
        let quantizer = Quantizer { facts: Facts::of(&model), identity, raised, model };
        if quantizer.candidates().is_empty() {
            return Err(unsupported!(
                "nothing can be quantized: the model has none of {}",
                layers::operators().join(", ")
            ));
        }
        Ok(quantizer)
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
        let mut probe = self.model.clone();
        for value in self.model.values(self.model.main()) {
            if self.model[value].producer().is_some() && self.facts.get(value).dtype == Some(DType::F32) {
                expose(&mut probe, value);
            }
        }
        probe
    }

    /// A calibration of this model that has observed nothing yet.
    pub fn new_calibration(&self) -> Calibration {
        Calibration::empty(self.identity.clone())
    }

    /// Reads a cache, and refuses it unless it was made for this very model.
    pub fn load_calibration(&self, path: &Path) -> Result<Calibration> {
        Calibration::read(path).and_then(|read| read.carried_to(&self.identity)).context(|| path.display())
    }

    /// Fails on options that [`Quantizer::quantize`] would refuse, without the wait for a calibration.
    pub(crate) fn check(&self, options: &QuantizeOptions) -> Result<()> {
        match options.method {
            RangeMethod::Percentile(percent) if !(percent > 0.0 && percent <= 100.0) => {
                Err(Error::Usage(format!("a percentile is above 0 and at most 100, not {percent}")))
            }
            _ => self.excluded(options).map(drop),
        }
    }

    /// Quantizes every layer that can be.
    ///
    /// # Errors
    /// If the calibration is another model's, an exclusion matches no layer, or no layer is left to quantize.
    pub fn quantize(&self, calibration: &Calibration, options: &QuantizeOptions) -> Result<Quantized> {
        self.check(options)?;
        let calibration = &calibration.carried_to(&self.identity)?;
        let probabilities = layers::probabilities(&self.model, &self.facts);
        let planner = Planner { model: &self.model, facts: &self.facts, calibration, options, probabilities };
        let excluded = self.excluded(options)?;
        let (mut layers, mut skipped) = (Vec::new(), Vec::new());
        for node in self.candidates() {
            let plan = if excluded.contains(&node) { Err("it is excluded".into()) } else { planner.layer(node) };
            match plan {
                Ok(layer) => layers.push(layer),
                Err(reason) => skipped.push(SkippedLayer { layer: self.model.label(node).into(), reason }),
            }
        }
        if let ([], [SkippedLayer { layer, reason }, ..]) = (&layers[..], &skipped[..]) {
            return Err(unsupported!("no layer can be quantized; the first is `{layer}`: {reason}"));
        }

        let mut model = self.model.clone();
        let mut pairs = Pairs::new(&mut model, options.form);
        layers.iter().try_for_each(|layer| pairs.surround(layer))?;
        constants::remove_unread(&mut model, layers.iter().flat_map(|layer| &layer.operands).map(|&(value, _)| value));
        model.make_names_unique();
        Ok(Quantized { model, skipped, layers, form: options.form })
    }

    /// The float model with a quantized copy beside each layer, which shows what that layer loses by itself.
    pub(crate) fn twins(&self, quantized: &Quantized) -> Result<(Model, Vec<Twin>)> {
        let mut model = self.model.clone();
        let mut pairs = Pairs::new(&mut model, quantized.form);
        let results: Vec<_> = quantized.layers.iter().map(|layer| pairs.twin(layer)).collect::<Result<_>>()?;
        model.make_names_unique();
        let twin = |(layer, rounded): (&Layer, ValueId)| Twin {
            node: layer.node,
            exact: expose(&mut model, layer.rectified.unwrap_or(layer.output)),
            rounded: expose(&mut model, rounded),
        };
        let twins = quantized.layers.iter().zip(results).map(twin).collect();
        Ok((model, twins))
    }

    fn candidates(&self) -> Vec<NodeId> {
        let is_layer = |&node: &NodeId| infer::entry(&self.model, node).is_some_and(layers::is_layer);
        self.model.all_nodes().into_iter().filter(is_layer).collect()
    }

    fn excluded(&self, options: &QuantizeOptions) -> Result<FxHashSet<NodeId>> {
        let (candidates, mut excluded) = (self.candidates(), FxHashSet::default());
        for pattern in &options.exclude {
            if layers::operators().contains(&pattern.as_str()) {
                excluded.extend(candidates.iter().filter(|&&node| self.model[node].op().is(pattern)));
            } else {
                excluded.extend(self.model.find_nodes(&candidates, pattern).context(|| "the layers to exclude")?);
            }
        }
        Ok(excluded)
    }
}

impl Quantized {
    /// How many layers compute in int8.
    pub fn layer_count(&self) -> usize {
        self.layers.len()
    }
}

/// Makes a float32 value an output of the model unless it is one, and returns its name.
fn expose(model: &mut Model, value: ValueId) -> String {
    let main = model.main();
    if !model[value].uses().iter().any(|reader| matches!(reader, Use::Output(graph, _) if *graph == main)) {
        model.add_output(main, value, ValueInfo::of_tensor(DType::F32, None));
    }
    model[value].name.clone()
}
