//! How far an operator's floats are the same in every runtime, and where a last bit can change its result by a step.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::{Call, Op};
use crate::tensor::{DType, Tensor};

/// How far runtimes agree on the floats that an operator gives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Rounding {
    /// It copies, selects or converts elements.
    None,
    /// It rounds once, as IEEE 754 prescribes.
    Once,
    /// The last bits depend on the runtime's library, or on the order of a sum that is often of whole numbers.
    #[default]
    Open,
    /// It sums products, in an order that depends on the runtime, the CPU and the number of threads.
    Noisy,
}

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

const COPYING: &str = "Abs ArgMax ArgMin BitCast Cast CastLike Ceil CenterCropPad Clip Compress Concat \
    ConcatFromSequence Constant ConstantOfShape DepthToSpace Dropout Equal Expand EyeLike Flatten Floor Gather \
    GatherElements GatherND GlobalMaxPool Greater GreaterOrEqual Hardmax Identity If IsInf IsNaN Less LessOrEqual Loop \
    Max MaxPool Min Neg NonZero OneHot Optional OptionalGetElement OptionalHasElement Pad ReduceMax ReduceMin Relu \
    Reshape ReverseSequence Round Scan SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert \
    SequenceLength SequenceMap Shape Sign Size Slice SpaceToDepth Split SplitToSequence Squeeze ThresholdedRelu Tile \
    TopK Transpose Trilu Unique Unsqueeze Where";

const ROUNDING_ONCE: &str = "Add Div LeakyRelu Mod Mul PRelu Reciprocal Sqrt Sub";

const NOISY: &str = "Attention AveragePool BatchNormalization Conv ConvInteger ConvTranspose DFT DeformConv Einsum \
    GRU Gemm GlobalAveragePool GroupNormalization InstanceNormalization LRN LSTM LayerNormalization LogSoftmax MatMul \
    MatMulInteger QLinearConv QLinearMatMul RMSNormalization RNN ReduceMean STFT SimplifiedLayerNormalization Softmax \
    DynamicQuantizeMatMul EmbedLayerNormalization FusedConv FusedGemm FusedMatMul MatMulIntegerToFloat MatMulNBits \
    MultiHeadAttention QGemm SkipLayerNormalization SkipSimplifiedLayerNormalization";

/// With whole operands and a whole result of ordinary size, these have nothing to round.
const EXACT_ON_WHOLE_NUMBERS: &str = "Add CumSum Div MatMul Mod Mul Pow Range ReduceProd ReduceSum Sub Sum";

const TYING: &str = "ArgMax ArgMin DynamicQuantizeLinear Equal Greater GreaterOrEqual Hardmax Less LessOrEqual \
    NonMaxSuppression NonZero QuantizeLinear Shrink Sign ThresholdedRelu TopK Unique";

/// The lists above by operator type. Every node is looked up in each sweep, so they are split only once.
static LISTED: LazyLock<FxHashMap<&str, Listed>> = LazyLock::new(|| {
    let mut listed = FxHashMap::<_, Listed>::default();
    for (op_types, rounding) in [(COPYING, Rounding::None), (ROUNDING_ONCE, Rounding::Once), (NOISY, Rounding::Noisy)] {
        op_types.split(' ').for_each(|op_type| listed.entry(op_type).or_default().rounding = rounding);
    }
    TYING.split(' ').for_each(|op_type| listed.entry(op_type).or_default().ties = true);
    for op_type in EXACT_ON_WHOLE_NUMBERS.split(' ') {
        listed.entry(op_type).or_default().is_exact_on_whole_numbers = true;
    }
    listed
});

#[derive(Clone, Copy, Default)]
struct Listed {
    rounding: Rounding,
    ties: bool,
    is_exact_on_whole_numbers: bool,
}

impl Op {
    fn listed(&self) -> Listed {
        LISTED.get(self.name.rsplit('.').next().unwrap_or(self.name)).copied().unwrap_or_default()
    }

    pub(crate) fn rounding(&self) -> Rounding {
        self.listed().rounding
    }
}

impl Call<'_> {
    /// How the result jumps as the floats in an input slot change, if it does.
    pub(crate) fn jump(&self, slot: usize) -> Option<Jump> {
        match (self.op.name, slot) {
            ("Floor" | "Ceil" | "Round" | "Mod" | "Range" | "BitCast", _) => Some(Jump::Step),
            ("Resize" | "Upsample", 1..) | ("OneHot", ..2) => Some(Jump::Step),
            ("GridSample" | "RoiAlign" | "MaxRoiPool", 1) => Some(Jump::Tie),
            ("Cast", 0) => conversion_jump(self.int("to").ok().map(|code| DType::from_code(code as i32))),
            ("CastLike", 0) => conversion_jump(self.optional(1).and_then(|like| like.dtype)),
            ("Div", 1) | ("Reciprocal", 0) => Some(Jump::ZeroSign),
            ("Acos" | "Acosh" | "Asin" | "Atanh" | "Log" | "Sqrt", 0) => Some(Jump::Edge),
            ("Pow", 0) => {
                let exponents = self.optional(1).and_then(|exponent| exponent.constant()?.to_f64s().ok());
                let has = |test: fn(f64) -> bool| exponents.as_ref().is_none_or(|all| all.iter().copied().any(test));
                match has(|exponent| exponent % 2.0 == -1.0) {
                    true => Some(Jump::ZeroSign),
                    false => has(|exponent| exponent < 0.0 || exponent.fract() != 0.0).then_some(Jump::Edge),
                }
            }
            _ => self.op.listed().ties.then_some(Jump::Tie),
        }
    }

    /// Whether every runtime gets these very `results`, which were evaluated from the call's constant inputs.
    pub(crate) fn is_reproducible(&self, results: &[Tensor]) -> bool {
        let inputs = self.inputs.iter().flatten().filter_map(|input| input.constant());
        let floats: Vec<&Tensor> = inputs.chain(results).filter(|tensor| tensor.dtype().is_float()).collect();
        // ONNX Runtime keeps float32 between two float16 operators, and others round.
        let is_wide = |tensor: &&Tensor| matches!(tensor.dtype(), DType::F32 | DType::F64);
        match self.op.rounding() {
            Rounding::None => true,
            Rounding::Once if floats.iter().all(is_wide) => true,
            _ if floats.is_empty() => true,
            // A square root is often written as a power of one half.
            _ if self.op.name == "Pow" => self.tensor(0).into_iter().chain(results).all(is_whole),
            _ => self.op.listed().is_exact_on_whole_numbers && floats.into_iter().all(is_whole),
        }
    }
}

fn conversion_jump(to: Option<DType>) -> Option<Jump> {
    match to {
        Some(dtype) if dtype.is_float() => None,
        Some(DType::Bool | DType::F8E4M3Fn | DType::F8E4M3Fnuz | DType::F8E5M2 | DType::F8E5M2Fnuz) => Some(Jump::Tie),
        _ => Some(Jump::Step),
    }
}

/// Whether all elements are integers in the range in which their type has every one.
fn is_whole(tensor: &Tensor) -> bool {
    let limit = tensor.dtype().significand_bits().map_or(f64::INFINITY, |bits| 2f64.powi(bits));
    tensor.to_f64s().is_ok_and(|all| all.iter().all(|number| number.fract() == 0.0 && number.abs() < limit))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::FAMILIES;

    #[test]
    fn every_listed_operator_is_in_the_table() {
        let is_known =
            |op_type| FAMILIES.iter().copied().flatten().any(|op: &Op| op.name.rsplit('.').next() == Some(op_type));
        let unknown: Vec<&str> = LISTED.keys().copied().filter(|&op_type| !is_known(op_type)).collect();
        assert_eq!(unknown, [""; 0]);
    }
}
