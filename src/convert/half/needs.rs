//! Which nodes must stay in float32, which must go to float16, and which may do either.

use half::f16;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::infer::Facts;
use crate::ir::{Model, NodeId, ValueId};
use crate::ops::Class;
use crate::tensor::{DType, Tensor};

/// A float32 constant of this size is a weight, which is worth a Cast to store at half the size.
const WEIGHT_BYTES: usize = 16 << 10;

/// The operators that the conversion is for.
const HEAVY: &[&str] = &["Conv", "ConvTranspose", "MatMul", "Gemm", "Einsum", "Attention", "RNN", "GRU", "LSTM"];

/// Operators whose results may leave float16's range, or that need all the digits of their input.
#[rustfmt::skip]
const SENSITIVE: &[&str] = &[
    "Pow", "Exp", "Log", "Reciprocal", "Sin", "Cos", "Tan", "Sinh", "Cosh", "Floor", "Ceil", "Round", "Mod",
    "CumSum", "ReduceSum", "ReduceSumSquare", "ReduceProd", "ReduceL1", "ReduceL2", "ReduceLogSum",
    "ReduceLogSumExp",
];

/// Operators whose results are small whatever their input.
#[rustfmt::skip]
const BOUNDED: &[&str] = &[
    "Softmax", "Sigmoid", "Tanh", "Erf", "Sin", "Cos", "Log", "LayerNormalization", "RMSNormalization",
    "InstanceNormalization", "GroupNormalization",
];

/// Beside the elementwise and reshaping ones, the operators that take float16 wherever they take float32.
#[rustfmt::skip]
const INDIFFERENT: &[&str] = &[
    "Transpose", "Concat", "Split", "Slice", "Pad", "Tile", "Expand", "Gather", "GatherElements", "GatherND",
    "Trilu", "SpaceToDepth", "DepthToSpace", "Resize", "MaxPool", "AveragePool", "GlobalMaxPool",
    "GlobalAveragePool", "ReduceMean", "ReduceMax", "ReduceMin", "ArgMax", "ArgMin", "BatchNormalization",
    "LogSoftmax", "LRN", "Cast", "ConstantOfShape", "RotaryEmbedding",
];

/// Elementwise operators that took float16 later than they took float32.
const LATE: &[&str] = &["Celu", "IsInf", "CastLike", "BitCast", "Dropout"];

/// Why a node stays in float32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kept {
    /// The user named it.
    Requested,
    /// The operator is not known to take float16.
    Unsupported,
    /// Its result may overflow, or it reads an epsilon that would vanish, or it carries such a result on.
    Sensitive,
    /// It reads a constant that is too large for float16, or carries such a value on.
    OutOfRange,
    /// Converting it would take more Casts.
    FewerCasts,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Need {
    Single(Kept),
    Half,
    Either,
}

/// The input slots whose type follows the node's precision. Shape, Size and Cast read any type.
pub(super) fn follows(model: &Model, node: NodeId, slot: usize) -> bool {
    !reads_any_type(model, node) && (slot == 0 || !model[node].op().is("Resize"))
}

pub(super) fn reads_any_type(model: &Model, node: NodeId) -> bool {
    ["Shape", "Size", "Cast"].iter().any(|name| model[node].op().is(name))
}

/// The largest finite magnitude in a float32 constant.
fn largest_in(tensor: &Tensor) -> Option<f32> {
    let values = tensor.values::<f32>().ok()?;
    Some(values.iter().map(|value| value.abs()).filter(|value| value.is_finite()).fold(0.0, f32::max))
}

/// Finds the needs of nodes, which must be asked in graph order.
pub(super) struct Survey<'a> {
    model: &'a Model,
    facts: &'a Facts,
    /// The values that must not pass through float16.
    wide: FxHashMap<ValueId, Kept>,
}

impl<'a> Survey<'a> {
    pub fn new(model: &'a Model, facts: &'a Facts) -> Survey<'a> {
        Survey { model, facts, wide: FxHashMap::default() }
    }

    pub fn need(&mut self, node: NodeId) -> Need {
        let (model, facts) = (self.model, self.facts);
        let Some(call) = facts.call(model, node).filter(|call| call.op.standard) else {
            return Need::Single(Kept::Unsupported);
        };
        let among = |names: &[&str]| names.contains(&call.op.name);
        let operands: Vec<ValueId> = (0..model[node].inputs().len())
            .filter_map(|slot| model[node].input(slot).filter(|_| follows(model, node, slot)))
            .filter(|&input| facts.get(input).dtype == Some(DType::F32))
            .collect();
        if let Some(reason) = self.hazard(node, &operands) {
            if !among(BOUNDED) && !among(HEAVY) && !self.normalizes(node, &operands, reason) {
                self.wide.extend(model[node].outputs().iter().flatten().map(|&output| (output, reason)));
            }
            return Need::Single(reason);
        }
        let is_typed =
            model[node].inputs().iter().chain(model[node].outputs()).flatten().all(|&v| facts.get(v).dtype.is_some());
        // The statistics that a normalization may return are float32 whatever its input.
        let has_statistics =
            call.op.name.ends_with("Normalization") && model[node].outputs().iter().flatten().count() > 1;
        let is_known =
            (call.op.class != Class::General && !among(LATE)) || [HEAVY, BOUNDED, INDIFFERENT].into_iter().any(among);
        let is_weight =
            |&input: &ValueId| model[input].constant().is_some_and(|tensor| tensor.byte_len() >= WEIGHT_BYTES);
        if !is_known || !is_typed || has_statistics {
            Need::Single(Kept::Unsupported)
        } else if among(HEAVY) || operands.iter().any(is_weight) {
            Need::Half
        } else {
            Need::Either
        }
    }

    fn hazard(&self, node: NodeId, operands: &[ValueId]) -> Option<Kept> {
        let (node, op) = (&self.model[node], self.model[node].op());
        let fill = op.attributes.tensor("value").ok().flatten();
        let constants = operands.iter().filter_map(|&operand| self.facts.get(operand).constant()).chain(fill);
        let magnitudes: Vec<f32> = constants.filter_map(largest_in).collect();
        let overflows = magnitudes.iter().any(|&largest| largest > f16::MAX.to_f32());
        let vanishes = magnitudes.iter().any(|&largest| largest > 0.0 && largest < f16::MIN_POSITIVE.to_f32());
        let inherited = |reason| operands.iter().any(|operand| self.wide.get(operand) == Some(&reason));
        // Counts and positions run past the 2048 that float16 holds exactly.
        let from_integer = || node.input(0).and_then(|input| self.facts.get(input).dtype?.size()) > Some(2);
        let squares = op.is("Mul") && node.input(0) == node.input(1);
        if overflows || inherited(Kept::OutOfRange) {
            return Some(Kept::OutOfRange);
        }
        let is_sensitive = SENSITIVE.iter().any(|name| op.is(name)) || squares || (op.is("Cast") && from_integer());
        (is_sensitive || vanishes || inherited(Kept::Sensitive)).then_some(Kept::Sensitive)
    }

    /// Whether a node scales ordinary data by a wide statistic, as a normalization's last step does.
    fn normalizes(&self, node: NodeId, operands: &[ValueId], reason: Kept) -> bool {
        let is_ordinary =
            |operand: &ValueId| !self.wide.contains_key(operand) && self.facts.get(*operand).constant().is_none();
        let op = self.model[node].op();
        reason == Kept::Sensitive
            && (op.is("Mul") || op.is("Div"))
            && operands.iter().any(is_ordinary)
            && operands.iter().any(|operand| self.wide.contains_key(operand))
    }
}
