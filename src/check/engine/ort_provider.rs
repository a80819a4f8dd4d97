//! Registering providers with ONNX Runtime, and watching what they run.

use ort::ep::{ArbitrarilyConfigurableExecutionProvider, CUDA, ExecutionProvider, TensorRT};
use ort::session::builder::SessionBuilder;
use tempfile::TempDir;

use super::ort::{refused, scratch_folder};
use super::provider::{Host, InputBounds, Placement, Provider, ProviderOptions, Settings};
use super::{Tensors, ort_library};
use crate::error::{Context, Error, Result};
use crate::ir::Model;

const INSTALL: &str =
    "install a build that has it, as with `pip install onnxruntime-gpu`, or set ORT_DYLIB_PATH to one";

/// Holds a session to its profile, and learns from its first run where the nodes went.
pub(super) struct Watch {
    provider: Provider,
    bounds: InputBounds,
    profile_folder: TempDir,
    pub(super) placement: Option<Placement>,
}

impl Watch {
    /// Sets a builder up for the providers. One that is missing or does not start is an error.
    pub(super) fn attach(
        mut builder: SessionBuilder,
        model: &Model,
        options: &ProviderOptions,
    ) -> Result<(SessionBuilder, Watch)> {
        options.check(model, &[])?;
        // A trial loads the providers' libraries, whose versions go into the key of the engine cache.
        let mut trial = SessionBuilder::new(ort_library::environment()?).map_err(refused)?;
        options.chain().iter().try_for_each(|&provider| register(provider, options.device_settings(), &mut trial))?;
        for &provider in options.chain() {
            let settings = match provider {
                Provider::TensorRt => options.tensorrt_settings(model, || Host::detect(ort::info()))?,
                _ => options.device_settings(),
            };
            register(provider, settings, &mut builder)?;
        }
        let (bounds, profile_folder) = (options.profile.resolve(model)?, scratch_folder()?);
        let builder = builder.with_profiling(profile_folder.path().join("profile")).map_err(refused)?;
        Ok((builder, Watch { provider: options.provider, bounds, profile_folder, placement: None }))
    }

    pub(super) fn before_run(&self, inputs: &Tensors) -> Result<()> {
        self.bounds.admit(inputs)
    }

    /// Profiling ends with the first run, so later ones are timed without it.
    pub(super) fn after_run(&mut self, session: &mut ort::session::Session) -> Result<()> {
        if self.placement.is_none() {
            let path = self.profile_folder.path().join(session.end_profiling().map_err(refused)?);
            let profile = std::fs::read(path).context(|| "ONNX Runtime's profile")?;
            self.placement = Some(Placement::read(&String::from_utf8_lossy(&profile), self.provider)?);
        }
        Ok(())
    }
}

fn register(provider: Provider, settings: Settings, builder: &mut SessionBuilder) -> Result<()> {
    match provider {
        Provider::Cpu => Ok(()),
        Provider::Cuda => register_as::<CUDA>(provider, settings, builder),
        Provider::TensorRt => register_as::<TensorRT>(provider, settings, builder),
    }
}

fn register_as<P>(provider: Provider, settings: Settings, builder: &mut SessionBuilder) -> Result<()>
where
    P: ExecutionProvider + ArbitrarilyConfigurableExecutionProvider + Default,
{
    if !P::is_available().map_err(refused)? {
        return Err(Error::Engine(format!("this ONNX Runtime has no {provider} provider; {INSTALL}")));
    }
    let configured =
        settings.into_iter().fold(P::default(), |so_far, (key, value)| so_far.with_arbitrary_config(key, value));
    configured.register(builder).map_err(refused).context(|| format!("the {provider} provider did not start"))
}
