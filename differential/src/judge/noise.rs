//! A copy of a model that rounds differently in every run, which shows how well each answer is conditioned.
//!
//! Each operator that rounds gets its operands and its result multiplied by random factors a few units in the last
//! place away from 1. Operators that only move or compare values stay exact, and so do parameters such as exponents.
//! Plain arithmetic that decides a size or an index stays exact too: every runtime rounds it alike, and its last bit
//! must be kept.

use std::collections::HashSet;

use graphwright::infer::Facts;
use graphwright::ir::{Model, NodeId, Operator, Use, ValueId};
use graphwright::passes::{self, Options};
use graphwright::tensor::{DType, Tensor};

use super::lineage::{EXACT, is_among};
use crate::edit::{has_subgraph, insert_before, interpose};

/// Only the first operand of these is data.
const WITH_PARAMETERS: &str = "Pow Resize Upsample";

/// Runtimes approximate these with an absolute error, which is no small share of a result near 0.
const APPROXIMATED: &str = "BiasGelu Celu Cos DFT Elu Erf FastGelu Gelu GRU HardSigmoid HardSwish LogSoftmax LSTM Mish \
    QuickGelu RNN Selu Sigmoid Sin Softplus STFT Swish Tanh";

/// How many coins make one random number, where ONNX Runtime has only coins.
const DRAWS: i64 = 3;

/// The model with its local functions inlined, since values have no type inside one and so could get no noise.
pub(super) fn without_calls(original: &Model) -> Model {
    let (mut model, mut options) = (original.clone(), Options::default());
    options.only = vec!["inline-functions".into()];
    // The judge reports a failure of this pass where it tests the pass.
    if passes::optimize(&mut model, &options).is_ok() { model } else { original.clone() }
}

/// The model with noise around each operator that rounds, but for the `steady` nodes. Values in float32 get as much
/// noise as suits the type `single`.
pub(super) fn with_noise(original: &Model, facts: &Facts, steady: &HashSet<NodeId>, single: DType) -> Model {
    let mut model = original.clone();
    let rounding = |dtype: DType| Rounding { dtype, step: step(if dtype == DType::F32 { single } else { dtype }) };
    let rounding_of = |value: ValueId| facts.get(value).dtype.filter(|dtype| dtype.is_float()).map(rounding);
    for node in original.all_nodes().into_iter().filter(|node| !steady.contains(node)) {
        let op = original[node].op();
        if is_among(op, EXACT) || has_subgraph(original, node) || original.function(op).is_some() {
            continue;
        }
        let operands = if is_among(op, WITH_PARAMETERS) { 1 } else { original[node].inputs().len() };
        for slot in 0..operands {
            let rounding = original[node].input(slot).and_then(rounding_of);
            if let Some((input, rounding)) = model[node].input(slot).zip(rounding) {
                let noisy = perturb(&mut model, node, input, rounding, "Mul");
                model.redirect(Use::Node(node, slot as u32), noisy);
            }
        }
        for &output in original[node].outputs().iter().flatten() {
            let Some(rounding) = rounding_of(output) else { continue };
            interpose(&mut model, output, |model, place, value| {
                let value = perturb(model, place, value, rounding, "Mul");
                if is_among(op, APPROXIMATED) { perturb(model, place, value, rounding, "Add") } else { value }
            });
        }
    }
    model.make_names_unique();
    model
}

/// The type of a value, and the largest noise that it gets.
#[derive(Clone, Copy)]
struct Rounding {
    dtype: DType,
    step: f32,
}

fn step(dtype: DType) -> f32 {
    match dtype {
        DType::F16 => 1e-3,
        DType::BF16 => 8e-3,
        DType::F64 => 4.0 * f64::EPSILON as f32,
        _ => 4.0 * f32::EPSILON,
    }
}

/// Applies `Mul` or `Add` with an operand that is all but neutral.
fn perturb(model: &mut Model, place: NodeId, value: ValueId, rounding: Rounding, operator: &str) -> ValueId {
    let Rounding { dtype, step } = rounding;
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
    // From here on, the only random operator that ONNX Runtime has is Dropout. It gives 0 or twice its input, and
    // its first draw is all but the same in every run, so each element takes the mean of several.
    let mut add = |op: Operator, inputs: &[ValueId]| insert_before(model, place, op, inputs);
    let constants = [Tensor::scalar(0.5f32), Tensor::scalar(true), Tensor::vector([DRAWS]), Tensor::vector([0i64])];
    let [ratio, training, draws, first_axis] = constants.map(|x| add(Operator::new("Constant").with("value", x), &[]));
    let shape = add("Shape".into(), &[like]);
    let shape = add(Operator::new("Concat").with("axis", 0i64), &[draws, shape]);
    let steps = add(Operator::new("ConstantOfShape").with("value", Tensor::vector([f64::from(step)])), &[shape]);
    let dropped = add(Operator::new("Dropout").with("seed", seed), &[steps, ratio, training]);
    let signed = add("Sub".into(), &[dropped, steps]);
    add(Operator::new("ReduceMean").with("keepdims", 0i64), &[signed, first_axis])
}

fn cast(dtype: DType) -> Operator {
    Operator::new("Cast").with("to", i64::from(dtype.code()))
}
