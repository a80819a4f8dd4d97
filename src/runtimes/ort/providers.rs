//! Registering providers with ONNX Runtime.

use ort::ep::{ArbitrarilyConfigurableExecutionProvider, CUDA, ExecutionProvider, TensorRT};
use ort::session::builder::SessionBuilder;

use super::protocol::Providers;
use super::refused;
use crate::error::{Context, Error, Result};
use crate::runtimes::Provider;

const INSTALL: &str =
    "install a build that has it, as with `pip install onnxruntime-gpu`, or set ORT_DYLIB_PATH to one";

/// Sets a builder up for the providers. One that is missing or does not start is an error.
pub(super) fn register(providers: Providers, builder: &mut SessionBuilder) -> Result<()> {
    providers.into_iter().try_for_each(|(provider, settings)| match provider {
        Provider::Cpu => Ok(()),
        Provider::Cuda => register_as::<CUDA>(provider, settings, builder),
        Provider::TensorRt => register_as::<TensorRT>(provider, settings, builder),
    })
}

fn register_as<P>(provider: Provider, settings: Vec<(String, String)>, builder: &mut SessionBuilder) -> Result<()>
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
