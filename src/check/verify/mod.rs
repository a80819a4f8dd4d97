//! Do two models give the same answers?

pub(crate) mod baseline;
pub(crate) mod batch;
mod candidate;
mod channels;
mod classify;
pub(crate) mod compare;
pub(crate) mod determinism;
mod evidence;
mod interface;
mod lineage;
pub(crate) mod merged;
mod noise;
mod perturb;
pub(crate) mod sampling;
pub(crate) mod tolerance;
pub(crate) mod verification;

use self::baseline::Baseline;
use self::tolerance::Precision;
use super::Verification;
use crate::error::{Context, Result};
use crate::inputs::{InputOptions, generate_inputs, pin_dims, prefer_shapes};
use crate::ir::Model;
use crate::passes;
use crate::runtimes::{BuildPrecision, Engine, ProviderOptions, Tensors};

/// How to run and compare models.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct VerifyOptions {
    /// The engine to use. By default it is the first of [`Engine::ALL`] that can run the reference.
    pub engine: Option<Engine>,
    /// Threads for one run, or `None` for the engine's default.
    pub threads: Option<usize>,
    /// The inputs of each trial. If there are none, they are generated.
    pub given: Vec<Tensors>,
    /// How inputs are generated.
    pub generated: InputOptions,
    /// One limit for every floating-point output, in place of the built-in ones.
    pub tolerance: Option<f64>,
    /// Where ONNX Runtime runs the model under test. The reference stays on the CPU.
    pub provider: Option<ProviderOptions>,
    /// Whether the model under test is meant to compute in float16, and so gets that type's tolerance.
    pub fp16: bool,
    /// Whether changes to the interface are only noted, and do not make the models different.
    pub answers_only: bool,
    /// Keeps to the small trials, and runs both models just as they are written. Golden cases are checked so.
    pub(crate) quick: bool,
}

impl VerifyOptions {
    /// The options for a model that was optimized in this way.
    pub(crate) fn after(&self, passes: &passes::Options) -> VerifyOptions {
        VerifyOptions { answers_only: self.answers_only || passes.freeze_initializers, ..self.clone() }
    }

    /// Whether the caller asks for float16 in the model under test.
    pub(super) fn narrows(&self) -> bool {
        self.fp16 || self.provider.as_ref().is_some_and(|provider| provider.precision == BuildPrecision::Fp16)
    }

    /// The coarsest arithmetic that may stand in for the reference's.
    pub(super) fn allowed_precision(&self, written: Precision) -> Precision {
        let asked = if self.fp16 { written.max(Precision::Half) } else { written };
        let allows_tf32 = || std::env::var_os("NVIDIA_TF32_OVERRIDE").is_none_or(|switch| switch != "0");
        self.provider.as_ref().map_or(asked, |provider| asked.on(provider, allows_tf32()))
    }
}

/// Runs two models on the same inputs and compares their outputs.
///
/// # Errors
/// If no engine can run the reference, or the engine that did cannot load the candidate.
pub fn verify(reference: &Model, candidate: &Model, options: &VerifyOptions) -> Result<Verification> {
    let (mut options, mut generated) = (options.clone(), options.generated.clone());
    pin_dims(&mut generated, reference, candidate);
    suit_provider(&mut options, &generated, reference, candidate).context(|| "the model under test")?;
    let mut baseline = Baseline::generating(reference, &options, &generated).context(|| "the reference model")?;
    baseline.check(candidate).context(|| "the model under test")
}

/// Generates inputs at a profile's least, usual and greatest shapes, and checks all inputs against it.
fn suit_provider(
    options: &mut VerifyOptions,
    generated: &InputOptions,
    reference: &Model,
    candidate: &Model,
) -> Result<()> {
    let Some(provider) = &options.provider else { return Ok(()) };
    options.engine.get_or_insert(Engine::Ort);
    let bounds = provider.profile.resolve(candidate)?;
    if options.given.is_empty() && !bounds.is_empty() {
        for shapes in bounds.corners() {
            let mut generated = generated.clone();
            prefer_shapes(&mut generated, reference, &shapes);
            options.given.push(generate_inputs(reference, &generated)?);
        }
        options.given.dedup();
    }
    provider.check(candidate, &options.given)
}
