//! What the user asks for, and the scheme that follows from it, the model and the target.

use std::fmt;

use serde::Serialize;

use super::histogram::RangeMethod;
use super::layers::Makeup;
use crate::error::{Error, Result};
use crate::target::Target;

/// Where the scales of a layer's input come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Scheme {
    /// Calibration fixes them, so that activations can stay int8 from one layer to the next. It suits convolutions.
    Static,
    /// Each run finds them anew. It suits transformers and LSTMs.
    Dynamic,
    /// Only weights are stored as integers, with a scale for each block. It suits decoders.
    Weights,
}

impl fmt::Display for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Scheme::Static => "static",
            Scheme::Dynamic => "dynamic",
            Scheme::Weights => "weights",
        })
    }
}

/// How static quantization is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum QuantizedForm {
    /// Weights are stored as int8. Unless the target is TensorRT, activations are uint8, also between the layers.
    #[default]
    Compact,
    /// Weights and biases stay float32. Each factor of each layer gets a symmetric pair of its own.
    TensorRt,
}

/// How a [`Quantizer`](super::Quantizer) works.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct QuantizeOptions {
    /// The scheme. By default it follows from the model, the target and the other options.
    pub scheme: Option<Scheme>,
    /// The bits of a weight, 8 by default. 4 needs [`Scheme::Weights`], and chooses it.
    pub bits: Option<u32>,
    /// How many weights share a scale in [`Scheme::Weights`]: a power of two from 16 to 256.
    pub group_size: Option<usize>,
    /// How the ranges of activations are chosen. Any but the default chooses [`Scheme::Static`].
    pub method: RangeMethod,
    /// Where the pairs go. Any but the default chooses [`Scheme::Static`].
    pub form: QuantizedForm,
    /// The layers to leave in float32: operators, or names as for [`Model::find_nodes`](crate::ir::Model::find_nodes).
    pub exclude: Vec<String>,
}

/// The options, once they are checked and every choice is made.
#[derive(Clone, Copy, Debug)]
pub(super) struct Recipe {
    pub scheme: Scheme,
    pub bits: u32,
    pub group_size: Option<usize>,
    pub method: RangeMethod,
    pub form: QuantizedForm,
    pub target: Target,
}

impl Recipe {
    pub fn of(options: &QuantizeOptions, makeup: &Makeup, target: Target, has_samples: bool) -> Result<Recipe> {
        let &QuantizeOptions { scheme, bits, group_size, method, form, .. } = options;
        let bits = bits.unwrap_or(8);
        let refuse = |message: String| Err(Error::Usage(message));
        if let RangeMethod::Percentile(percent) = method
            && !(percent > 0.0 && percent <= 100.0)
        {
            return refuse(format!("a percentile is above 0 and at most 100, not {percent}"));
        }
        if bits != 4 && bits != 8 {
            return refuse(format!("a weight has 4 or 8 bits, not {bits}"));
        }
        if let Some(size) = group_size.filter(|size| !size.is_power_of_two() || !(16..=256).contains(size)) {
            return refuse(format!("a group size is a power of two from 16 to 256, not {size}"));
        }

        let needs_blocks = bits == 4 || group_size.is_some();
        let needs_ranges = method != RangeMethod::default() || form != QuantizedForm::default();
        let scheme = scheme.unwrap_or(match () {
            () if needs_blocks => Scheme::Weights,
            () if needs_ranges => Scheme::Static,
            () => suited(makeup, target, has_samples),
        });
        if needs_blocks && scheme != Scheme::Weights {
            return refuse(format!("4 bits and group sizes are for the scheme `weights`, not `{scheme}`"));
        }
        if needs_ranges && scheme != Scheme::Static {
            return refuse(format!("a range method and a form are for the scheme `static`, not `{scheme}`"));
        }
        if scheme == Scheme::Static && !has_samples {
            return refuse("static quantization needs typical inputs; give them with --calibration".into());
        }
        Ok(Recipe { scheme, bits, group_size, method, form, target })
    }

    /// Whether activations are symmetric, and rounded only where TensorRT expects it.
    pub fn is_for_tensorrt(&self) -> bool {
        self.form == QuantizedForm::TensorRt || self.target == Target::TensorRt
    }

    /// Whether blocks are written as MatMulNBits and GatherBlockQuantized, and not in standard ONNX.
    pub fn has_block_operators(&self) -> bool {
        matches!(self.target, Target::OrtCpu | Target::OrtCuda | Target::OrtWeb | Target::Native)
    }

    /// Whether the target is known to have ONNX Runtime's integer kernels for the CPU, and no others.
    pub fn has_cpu_kernels(&self) -> bool {
        matches!(self.target, Target::OrtCpu | Target::Native) && !self.is_for_tensorrt()
    }

    /// Whether MatMulInteger is fast.
    pub fn runs_dynamic(&self) -> bool {
        self.scheme == Scheme::Dynamic || (runs_dynamic(self.target) && !self.is_for_tensorrt())
    }
}

fn runs_dynamic(target: Target) -> bool {
    matches!(target, Target::Any | Target::OrtCpu | Target::Native)
}

fn suited(makeup: &Makeup, target: Target, has_samples: bool) -> Scheme {
    let runs_blocks = runs_dynamic(target) || matches!(target, Target::OrtCuda | Target::OrtWeb | Target::OpenVino);
    if makeup.is_convolutional {
        Scheme::Static
    } else if makeup.is_decoder && runs_blocks {
        Scheme::Weights
    } else if runs_dynamic(target) && (makeup.reads_sequences || !has_samples) {
        Scheme::Dynamic
    } else {
        Scheme::Static
    }
}
