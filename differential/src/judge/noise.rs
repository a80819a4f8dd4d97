//! A copy of a model that rounds differently in every run, which shows how well each answer is conditioned.
//!
//! Each operator that rounds gets its operands and its result multiplied by random factors a few units in the last
//! place away from 1. Operators that only move or compare values stay exact, and so do parameters such as exponents.

use graphwright::infer::Facts;
use graphwright::ir::{Model, NodeId, Operator, Use, ValueId};
use graphwright::tensor::{DType, Tensor};

use crate::edit::{has_subgraph, insert_before, interpose};

const EXACT: &str = "Abs ArgMax ArgMin Cast CastLike Ceil CenterCropPad Clip Compress Concat ConcatFromSequence \
    Constant ConstantOfShape DepthToSpace Dropout Equal Expand EyeLike Flatten Floor Gather GatherElements GatherND \
    GlobalMaxPool Greater GreaterOrEqual Hardmax Identity IsInf IsNaN Less LessOrEqual Max MaxPool Min Neg NonZero \
    OneHot Optional OptionalGetElement Pad Range ReduceMax ReduceMin Relu Reshape ReverseSequence Round SequenceAt \
    SequenceConstruct SequenceInsert Shape Sign Size Slice SpaceToDepth Split SplitToSequence Squeeze Tile TopK \
    Transpose Trilu Unique Unsqueeze Where";

/// Only the first operand of these is data.
const WITH_PARAMETERS: &str = "Pow Resize Upsample";

/// Runtimes approximate these with an absolute error, which is no small share of a result near 0.
const APPROXIMATED: &str = "BiasGelu Celu Cos Elu Erf FastGelu Gelu GRU HardSigmoid HardSwish LogSoftmax LSTM Mish \
    QuickGelu RNN Selu Sigmoid Sin Softplus Swish Tanh";

/// Whether an operator is in a list of names that spaces separate.
pub(super) fn is_among(op: &Operator, names: &str) -> bool {
    names.split(' ').any(|name| name == op.op_type)
}

/// The model with noise around each operator that rounds.
pub(super) fn with_noise(original: &Model, facts: &Facts) -> Model {
    let mut model = original.clone();
    let float_type = |value: ValueId| facts.get(value).dtype.filter(|dtype| dtype.is_float());
    for node in original.all_nodes() {
        let op = original[node].op();
        if is_among(op, EXACT) || has_subgraph(original, node) || original.function(op).is_some() {
            continue;
        }
        let operands = if is_among(op, WITH_PARAMETERS) { 1 } else { original[node].inputs().len() };
        for slot in 0..operands {
            let dtype = original[node].input(slot).and_then(float_type);
            if let Some((input, dtype)) = model[node].input(slot).zip(dtype) {
                let noisy = perturb(&mut model, node, input, dtype, "Mul");
                model.redirect(Use::Node(node, slot as u32), noisy);
            }
        }
        for &output in original[node].outputs().iter().flatten() {
            let Some(dtype) = float_type(output) else { continue };
            interpose(&mut model, output, |model, place, value| {
                let value = perturb(model, place, value, dtype, "Mul");
                if is_among(op, APPROXIMATED) { perturb(model, place, value, dtype, "Add") } else { value }
            });
        }
    }
    model.make_names_unique();
    model
}

/// Applies `Mul` or `Add` with an operand that is all but neutral.
fn perturb(model: &mut Model, place: NodeId, value: ValueId, dtype: DType, operator: &str) -> ValueId {
    let step = match dtype {
        DType::F16 => 1e-3,
        DType::BF16 => 8e-3,
        DType::F64 => 4.0 * f64::EPSILON as f32,
        _ => 4.0 * f32::EPSILON,
    };
    let wide = insert_before(model, place, cast(DType::F64), &[value]);
    let mut noise = random_like(model, place, wide, step);
    if operator == "Mul" {
        noise = insert_before(model, place, "Exp".into(), &[noise]);
    }
    let moved = insert_before(model, place, operator.into(), &[wide, noise]);
    insert_before(model, place, cast(dtype), &[moved])
}

/// Random doubles from `-step` to `step`, in the shape of `like`.
fn random_like(model: &mut Model, place: NodeId, like: ValueId, step: f32) -> ValueId {
    let seed = model.value_capacity() as i64;
    if model.opset() < 22 {
        let random = Operator::new("RandomUniformLike").with("low", -step).with("high", step);
        return insert_before(model, place, random.with("seed", seed as f32), &[like]);
    }
    // From here on, the only random operator that ONNX Runtime has is Dropout. It gives 0 or twice its input.
    let mut add = |op: Operator, inputs: &[ValueId]| insert_before(model, place, op, inputs);
    let ratio = add(Operator::new("Constant").with("value", Tensor::scalar(0.5f32)), &[]);
    let training = add(Operator::new("Constant").with("value", Tensor::scalar(true)), &[]);
    let shape = add("Shape".into(), &[like]);
    let steps = add(Operator::new("ConstantOfShape").with("value", Tensor::vector([f64::from(step)])), &[shape]);
    let dropped = add(Operator::new("Dropout").with("seed", seed), &[steps, ratio, training]);
    add("Sub".into(), &[dropped, steps])
}

fn cast(dtype: DType) -> Operator {
    Operator::new("Cast").with("to", i64::from(dtype.code()))
}
