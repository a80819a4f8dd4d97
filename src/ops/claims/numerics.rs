//! How far an operator's floats are the same in every runtime, and where a last bit can change its result by a step.

use crate::ops::{Call, Op, Role, Trait};
use crate::tensor::{DType, Tensor};

/// How an operator's result jumps as an operand changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Jump {
    /// At whole numbers or halves, which sizes and counts hit all the time.
    Step,
    /// Where two numbers are equal.
    Tie,
    /// From a number to NaN or an infinity, at the end of the operator's domain.
    Edge,
    /// The same at a pole, where 0 and -0 also give opposite infinities.
    ZeroSign,
}

impl Jump {
    pub const ALL: [Jump; 4] = [Jump::Step, Jump::Tie, Jump::ZeroSign, Jump::Edge];
}

impl Op {
    /// Says how the result jumps with each input slot, where that does not follow from traits and roles.
    pub(in crate::ops) const fn jump(self, jump: fn(&Call, usize) -> Option<Jump>) -> Op {
        Op { jump: Some(jump), ..self }
    }
}

impl Call<'_> {
    /// How the result jumps as the floats in an input slot change, if it does.
    pub(crate) fn jump(&self, slot: usize) -> Option<Jump> {
        if let Some(jump) = self.op.jump {
            return jump(self, slot);
        }
        match self.op.role(slot) {
            _ if self.op.has(Trait::Steps) => Some(Jump::Step),
            _ if self.op.has_any(&[Trait::Compares, Trait::Quantizes]) => Some(Jump::Tie),
            Role::Scales => Some(Jump::Step),
            Role::Coordinates => Some(Jump::Tie),
            Role::Divisor => Some(Jump::ZeroSign),
            _ => self.op.has(Trait::HasEdge).then_some(Jump::Edge),
        }
    }

    /// Whether every runtime gets these very `results`, which were evaluated from the call's constant inputs.
    pub(crate) fn is_reproducible(&self, results: &[Tensor]) -> bool {
        let inputs = self.inputs.iter().flatten().filter_map(|input| input.constant());
        let floats: Vec<&Tensor> = inputs.chain(results).filter(|tensor| tensor.dtype().is_float()).collect();
        // ONNX Runtime keeps float32 between two float16 operators, and others round.
        let is_wide = |tensor: &&Tensor| matches!(tensor.dtype(), DType::F32 | DType::F64);
        match self.op {
            op if op.has(Trait::Exact) || floats.is_empty() => true,
            op if op.has(Trait::RoundsOnce) && floats.iter().all(is_wide) => true,
            // A square root is often written as a power of one half.
            op if op.name == "Pow" => self.tensor(0).into_iter().chain(results).all(is_whole),
            op => op.has(Trait::ExactOnWholeNumbers) && floats.into_iter().all(is_whole),
        }
    }
}

/// Whether all elements are integers in the range in which their type has every one.
fn is_whole(tensor: &Tensor) -> bool {
    let limit = tensor.dtype().significand_bits().map_or(f64::INFINITY, |bits| 2f64.powi(bits));
    tensor.to_f64s().is_ok_and(|all| all.iter().all(|number| number.fract() == 0.0 && number.abs() < limit))
}
