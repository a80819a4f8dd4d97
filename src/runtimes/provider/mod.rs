//! ONNX Runtime's execution providers: what to ask of one, and the checks that come before it starts.
//!
//! Nothing in this folder calls ONNX Runtime, so all of it can be tested without a GPU.

mod cache;
mod placement;
mod profile;

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub(super) use self::cache::Host;
pub use self::placement::{PlacedNode, Placement};
pub(crate) use self::profile::InputBounds;
pub use self::profile::{Bounds, ShapeProfile};
use super::Tensors;
use crate::error::{Context, Error, Result};
use crate::ir::{Model, Operator};
use crate::passes::{self, Level};

/// Where ONNX Runtime computes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Provider {
    /// The CPU.
    #[default]
    Cpu,
    /// An NVIDIA GPU, node by node.
    Cuda,
    /// An NVIDIA GPU, in engines that TensorRT builds from whole parts of the graph.
    TensorRt,
}

/// The number formats that TensorRT may choose from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum BuildPrecision {
    /// Those that the model is written in.
    #[default]
    AsWritten,
    /// float16 too.
    Fp16,
    /// int8 too.
    Int8 {
        /// A calibration table in TensorRT's format. A model in Q/DQ form takes none.
        table: Option<PathBuf>,
    },
}

/// A provider and its settings.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ProviderOptions {
    /// The provider.
    pub provider: Provider,
    /// The GPU's number.
    pub device: u32,
    /// The number formats, for TensorRT.
    pub precision: BuildPrecision,
    /// The shapes to prepare for. Only TensorRT needs them, but with every provider other shapes are refused.
    pub profile: ShapeProfile,
    /// A folder for TensorRT's engines.
    pub engine_cache: Option<PathBuf>,
}

/// A provider's options, in ONNX Runtime's words.
pub(super) type Settings = Vec<(&'static str, String)>;

impl Provider {
    /// ONNX Runtime's name for it.
    pub(crate) fn ort_name(self) -> &'static str {
        match self {
            Provider::Cpu => "CPUExecutionProvider",
            Provider::Cuda => "CUDAExecutionProvider",
            Provider::TensorRt => "TensorrtExecutionProvider",
        }
    }

    /// The options with which to optimize a model for it. The operators that levels above `basic` add are the CPU's.
    pub(crate) fn suit(self, mut options: passes::Options, model: &Model) -> passes::Options {
        if self == Provider::TensorRt {
            // Folding a weight's pair, or merging two pairs, would undo the form that TensorRT accepts.
            let is_of_pair = |op: &Operator| op.is("QuantizeLinear") || op.is("DequantizeLinear");
            let pairs = model.nodes(model.main()).filter(|&node| is_of_pair(model[node].op()));
            options.keep.extend(pairs.map(|node| model.label(node).to_owned()));
        }
        let level = if self == Provider::Cpu { options.level } else { options.level.min(Level::Basic) };
        passes::Options { level, ..options }
    }
}

impl ProviderOptions {
    /// Checks that the settings suit the provider, and that the profile, the model and each set of inputs agree.
    /// It needs neither ONNX Runtime nor a GPU.
    pub(crate) fn check(&self, model: &Model, feeds: &[Tensors]) -> Result<()> {
        let is_quantized = || model.all_nodes().into_iter().any(|node| model[node].op().is("DequantizeLinear"));
        let mistake = match &self.precision {
            _ if self.provider == Provider::Cpu && self.device != 0 => "only a GPU has a device number",
            _ if self.provider != Provider::TensorRt && self.engine_cache.is_some() => {
                "only TensorRT has an engine cache"
            }
            BuildPrecision::Fp16 | BuildPrecision::Int8 { .. } if self.provider != Provider::TensorRt => {
                "only TensorRT chooses a precision; convert the model with `optimize --fp16` or `quantize`"
            }
            BuildPrecision::Int8 { table: None } if !is_quantized() => {
                "int8 needs a calibration table or a model in Q/DQ form; `quantize` writes both"
            }
            BuildPrecision::Int8 { table: Some(_) } if is_quantized() => {
                "a model in Q/DQ form has its scales, and takes no calibration table"
            }
            _ => {
                let bounds = self.profile.resolve(model)?;
                return feeds.iter().try_for_each(|inputs| bounds.admit(inputs));
            }
        };
        Err(Error::Usage(mistake.into()))
    }

    /// The providers to register, the preferred one first. ONNX Runtime adds the CPU as the last.
    pub(super) fn chain(&self) -> &'static [Provider] {
        match self.provider {
            Provider::Cpu => &[],
            Provider::Cuda => &[Provider::Cuda],
            Provider::TensorRt => &[Provider::TensorRt, Provider::Cuda],
        }
    }

    pub(super) fn device_settings(&self) -> Settings {
        vec![("device_id", self.device.to_string())]
    }

    /// TensorRT's settings for a model. This makes the cache's folder, and only a cache calls `host`.
    pub(super) fn tensorrt_settings(&self, model: &Model, host: impl FnOnce() -> Result<Host>) -> Result<Settings> {
        let on = |name| (name, "1".to_owned());
        let mut settings = self.device_settings();
        let mut table_content = Vec::new();
        match &self.precision {
            BuildPrecision::AsWritten => {}
            BuildPrecision::Fp16 => settings.push(on("trt_fp16_enable")),
            BuildPrecision::Int8 { table } => {
                settings.push(on("trt_int8_enable"));
                if let Some(table) = table {
                    table_content = read_table(table).context(|| table.display())?;
                    settings.push(on("trt_int8_use_native_calibration_table"));
                    settings.push(("trt_int8_calibration_table_name", absolute(table)?));
                }
            }
        }
        settings.extend(self.profile.resolve(model)?.settings()?);
        if let Some(root) = &self.engine_cache {
            let folder = root.join(cache::key(model, &settings, &table_content, &host()?));
            std::fs::create_dir_all(&folder).context(|| folder.display())?;
            settings.extend([on("trt_engine_cache_enable"), ("trt_engine_cache_path", absolute(&folder)?)]);
        }
        Ok(settings)
    }
}

fn read_table(path: &Path) -> Result<Vec<u8>> {
    let content = std::fs::read(path)?;
    crate::error::ensure!(content.starts_with(b"TRT-"), "not a TensorRT calibration table");
    let has_name_with_colon = |line: &[u8]| line.iter().filter(|&&byte| byte == b':').count() > 1;
    crate::error::ensure!(
        !content.split(|&byte| byte == b'\n').any(has_name_with_colon),
        "ONNX Runtime would misread the names that hold a colon; use the model of `quantize --form tensorrt` instead"
    );
    Ok(content)
}

/// ONNX Runtime would look for a relative path inside the engine cache.
fn absolute(path: &Path) -> Result<String> {
    let text = std::path::absolute(path).context(|| path.display())?.into_os_string().into_string();
    text.map_err(|_| Error::Usage(format!("the path {} is not UTF-8", path.display())))
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Provider::Cpu => "CPU",
            Provider::Cuda => "CUDA",
            Provider::TensorRt => "TensorRT",
        })
    }
}

impl FromStr for Provider {
    type Err = Error;

    fn from_str(name: &str) -> Result<Provider> {
        match name.to_ascii_lowercase().as_str() {
            "cpu" => Ok(Provider::Cpu),
            "cuda" => Ok(Provider::Cuda),
            "tensorrt" => Ok(Provider::TensorRt),
            _ => Err(Error::Usage(format!("unknown provider `{name}`; choose tensorrt, cuda or cpu"))),
        }
    }
}

#[cfg(test)]
mod tests;
