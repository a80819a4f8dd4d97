//! The runtimes that a model can be optimized for.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

use crate::Error;

/// Where a model will run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Target {
    /// Wherever the original ran at level `basic`, and in ONNX Runtime at the levels above.
    #[default]
    Any,
    /// ONNX Runtime's CPU execution provider.
    OrtCpu,
    /// ONNX Runtime's CUDA execution provider.
    OrtCuda,
    /// ONNX Runtime Web's WebGPU execution provider.
    OrtWeb,
    /// TensorRT, through its own ONNX parser.
    TensorRt,
    /// ONNX Runtime's Core ML execution provider, in the format ML Program.
    CoreMl,
    /// OpenVINO's CPU plugin.
    OpenVino,
    /// OpenCV's dnn module.
    OpenCv,
    /// tract.
    Tract,
    /// This crate's [own engine](crate::exec).
    Native,
}

impl Target {
    /// Every target.
    pub const ALL: &'static [Target] = {
        use Target::*;
        &[Any, OrtCpu, OrtCuda, OrtWeb, TensorRt, CoreMl, OpenVino, OpenCv, Tract, Native]
    };

    /// The name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Target::Any => "any",
            Target::OrtCpu => "ort-cpu",
            Target::OrtCuda => "ort-cuda",
            Target::OrtWeb => "ort-web",
            Target::TensorRt => "tensorrt",
            Target::CoreMl => "coreml",
            Target::OpenVino => "openvino",
            Target::OpenCv => "opencv",
            Target::Tract => "tract",
            Target::Native => "native",
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Serialize for Target {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// Reads a target's name, in any case.
impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Target, Error> {
        Target::ALL.iter().copied().find(|target| target.name().eq_ignore_ascii_case(text)).ok_or_else(|| {
            let names: Vec<_> = Target::ALL.iter().map(|target| target.name()).collect();
            Error::Usage(format!("`{text}` is no target; the targets are {}", names.join(", ")))
        })
    }
}
