//! How far two correct computations of one output may be apart, and why.

use serde::Serialize;

use super::compare::is_byte;
use crate::ir::{Model, Operator};
use crate::runtimes::{BuildPrecision, Provider, ProviderOptions};
use crate::tensor::{DType, Tensor};

/// A limit on an output's [`Difference`](crate::check::Difference).
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Tolerance {
    /// The largest difference that passes.
    pub limit: f64,
    /// Where the limit comes from.
    pub reason: String,
}

impl Tolerance {
    pub(crate) fn new(limit: f64, reason: impl Into<String>) -> Tolerance {
        Tolerance { limit, reason: reason.into() }
    }

    /// However sensitive a model is, a larger difference never passes.
    pub(crate) fn ceiling(&self) -> f64 {
        (10.0 * self.limit).clamp(1e-2, 0.1)
    }
}

/// The coarsest arithmetic in a model. A float32 output is no more precise than a float16 step before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Precision {
    #[default]
    Double,
    Single,
    Tf32,
    Half,
    Quantized,
    BFloat,
}

impl Precision {
    pub(crate) fn of(model: &Model) -> Precision {
        let main = &model[model.main()];
        let declared = main.inputs().iter().chain(main.outputs()).filter_map(|port| Some(port.info.tensor()?.dtype));
        let stored = model.stored_tensors().map(Tensor::dtype);
        let computed = model.all_nodes().into_iter().map(|node| model[node].op()).filter_map(Precision::of_operator);
        declared.chain(stored).filter_map(Precision::of_type).chain(computed).max().unwrap_or(Precision::Double)
    }

    /// What an operator rounds to, whatever its operands are.
    pub(crate) fn of_operator(op: &Operator) -> Option<Precision> {
        if quantizes(op) {
            return Some(Precision::Quantized);
        }
        let target = op.attributes.int("to").ok().flatten().filter(|_| op.is("Cast"))?;
        Precision::of_type(DType::from_code(i32::try_from(target).ok()?))
    }

    /// What becomes of this arithmetic on a provider.
    pub(crate) fn on(self, options: &ProviderOptions, allows_tf32: bool) -> Precision {
        let is_tf32 = self == Precision::Single && options.provider != Provider::Cpu && allows_tf32;
        self.max(match options.precision {
            BuildPrecision::AsWritten if is_tf32 => Precision::Tf32,
            BuildPrecision::AsWritten => self,
            BuildPrecision::Fp16 => Precision::Half,
            BuildPrecision::Int8 { .. } => Precision::Quantized,
        })
    }

    pub(crate) fn of_type(dtype: DType) -> Option<Precision> {
        match dtype {
            DType::F64 => Some(Precision::Double),
            DType::F32 => Some(Precision::Single),
            DType::F16 => Some(Precision::Half),
            DType::BF16 => Some(Precision::BFloat),
            _ => None,
        }
    }

    /// The tolerance for an output of this type.
    pub(crate) fn tolerance(self, dtype: DType) -> Tolerance {
        let quantized = (self == Precision::Quantized && is_byte(dtype)).then_some(self);
        let Some(own) = Precision::of_type(dtype).or(quantized) else {
            return Tolerance::new(0.0, format!("{dtype} values must be equal"));
        };
        let (limit, reason) = match own.max(self) {
            Precision::Double => (1e-9, "double keeps 16 digits, and reordered sums can lose several"),
            Precision::Single => (1e-4, "float32 keeps 7 digits, and reordered sums and fused functions lose up to 3"),
            Precision::Tf32 => (5e-3, "a GPU may round factors to TF32, by 5e-4; NVIDIA_TF32_OVERRIDE=0 forbids that"),
            Precision::Half => (5e-3, "float16 rounds by 5e-4 at each step"),
            Precision::Quantized => (2e-2, "in 8 bits, rounding may fall two steps apart"),
            Precision::BFloat => (4e-2, "bfloat16 rounds by 4e-3 at each step"),
        };
        Tolerance::new(limit, reason)
    }
}

/// Whether an operator rounds to a fixed grid of 8-bit steps.
pub(crate) fn quantizes(op: &Operator) -> bool {
    op.op_type == "QuantizeLinear" || op.op_type.starts_with("QLinear") || op.op_type == "QGemm"
}

/// Whether a model rounds computed values to integers. There a change in the last bit mostly vanishes, but
/// now and then flips a rounding and grows to a whole step.
pub(crate) fn rounds_activations(model: &Model) -> bool {
    model.all_nodes().into_iter().any(|node| {
        let op_type = &model[node].op().op_type;
        op_type.starts_with("DynamicQuantize") || op_type.starts_with("QLinear") || op_type == "QuantizeLinear"
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_float32_on_a_gpu_is_held_to_tf32() {
        let limit = |written: Precision, provider, allows_tf32| {
            written.on(&ProviderOptions { provider, ..Default::default() }, allows_tf32).tolerance(DType::F64).limit
        };
        assert_eq!(limit(Precision::Single, Provider::Cuda, true), 5e-3);
        assert_eq!(limit(Precision::Single, Provider::Cuda, false), 1e-4);
        assert_eq!(limit(Precision::Single, Provider::Cpu, true), 1e-4);
        assert_eq!(limit(Precision::Double, Provider::TensorRt, true), 1e-9);
    }
}
