//! The flags that choose one of ONNX Runtime's providers.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::args::named;
use crate::error::{Error, Result};
use crate::runtimes::{Bounds, BuildPrecision, Engine, Provider, ProviderOptions, ShapeProfile};

#[derive(Args)]
#[command(next_help_heading = "Providers, with --engine ort")]
pub(super) struct ProviderArgs {
    /// tensorrt, cuda or cpu; also reports which provider ran which nodes
    #[arg(long)]
    provider: Option<Provider>,
    /// The GPU's number
    #[arg(long, value_name = "N", default_value_t = 0, requires = "provider")]
    device: u32,
    /// The least, usual and greatest batch size, as in 1:32:128
    #[arg(long, value_name = "MIN:OPT:MAX", value_parser = parse_batches, requires = "provider")]
    batch_profile: Option<Bounds<usize>>,
    /// The least, usual and greatest shape of an input, as in ids=1x1:8x64:32x512; may be repeated
    #[arg(long, value_name = "INPUT=MIN:OPT:MAX", value_parser = parse_shapes, requires = "provider")]
    shape_profile: Vec<(String, Bounds<Vec<usize>>)>,
    /// Let TensorRT compute in this format too
    #[arg(long, value_enum, requires = "provider")]
    precision: Option<Precision>,
    /// The calibration table for `--precision int8`, unless the model is in Q/DQ form
    #[arg(long, value_name = "FILE", requires = "provider")]
    int8_table: Option<PathBuf>,
    /// Keep TensorRT's engines in this folder
    #[arg(long, value_name = "DIR", requires = "provider")]
    engine_cache: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Precision {
    Fp16,
    Int8,
}

impl ProviderArgs {
    /// The provider, if one was chosen. `engines` are those that the command runs on.
    pub(super) fn options(self, engines: &[Engine]) -> Result<Option<ProviderOptions>> {
        let Some(provider) = self.provider else { return Ok(None) };
        if !engines.contains(&Engine::Ort) {
            return Err(Error::Usage("--provider needs --engine ort".into()));
        }
        let precision = match (self.precision, self.int8_table) {
            (Some(Precision::Int8), table) => BuildPrecision::Int8 { table },
            (_, Some(_)) => return Err(Error::Usage("--int8-table needs --precision int8".into())),
            (Some(Precision::Fp16), None) => BuildPrecision::Fp16,
            (None, None) => BuildPrecision::AsWritten,
        };
        let profile = ShapeProfile { batch: self.batch_profile, shapes: self.shape_profile.into_iter().collect() };
        Ok(Some(ProviderOptions { provider, device: self.device, precision, profile, engine_cache: self.engine_cache }))
    }
}

fn bounds<T>(text: &str, parse: impl Fn(&str) -> Option<T>) -> Option<Bounds<T>> {
    let [min, opt, max] = text.split(':').map(parse).collect::<Option<Vec<T>>>()?.try_into().ok()?;
    Some(Bounds { min, opt, max })
}

fn parse_batches(text: &str) -> Result<Bounds<usize>, &'static str> {
    bounds(text, |size| size.parse().ok().filter(|&size| size > 0)).ok_or("expected three sizes, as in 1:32:128")
}

fn parse_shapes(text: &str) -> Result<(String, Bounds<Vec<usize>>), &'static str> {
    let shape = |shape: &str| shape.split('x').map(|size| size.parse().ok()).collect();
    named(text, |shapes| bounds(shapes, shape)).ok_or("expected an input and three shapes, as in ids=1x1:8x64:32x512")
}
