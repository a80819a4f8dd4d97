//! Which nodes have a part in a value, and which of them decide a whole number.
//!
//! graphwright has an analysis of its own for the latter. That is under test, so it is not used here.

use std::collections::HashSet;

use graphwright::infer::Facts;
use graphwright::ir::{Model, NodeId, Operator, ValueId};
use graphwright::tensor::DType;

/// Operators that only move, select or compare values.
pub(super) const EXACT: &str = "Abs ArgMax ArgMin Cast CastLike Ceil CenterCropPad Clip Compress Concat ConcatFromSequence \
    Constant ConstantOfShape DepthToSpace Dropout Equal Expand EyeLike Flatten Floor Gather GatherElements GatherND \
    GlobalMaxPool Greater GreaterOrEqual Hardmax Identity IsInf IsNaN Less LessOrEqual Max MaxPool Min Neg NonZero \
    OneHot Optional OptionalGetElement Pad Range ReduceMax ReduceMin Relu Reshape ReverseSequence Round SequenceAt \
    SequenceConstruct SequenceInsert Shape Sign Size Slice SpaceToDepth Split SplitToSequence Squeeze Tile TopK \
    Transpose Trilu Unique Unsqueeze Where";

/// Operators whose result IEEE 754 defines to the last bit.
const CORRECTLY_ROUNDED: &str = "Add Div Mul Reciprocal Sqrt Sub";

/// From here on, float32 holds no fraction but a half.
const ROUNDER: f64 = (1 << 22) as f64;

/// Whether an operator is in a list of names that spaces separate.
pub(super) fn is_among(op: &Operator, names: &str) -> bool {
    names.split(' ').any(|name| name == op.op_type)
}

/// The nodes that have a part in a value, with the bodies of their subgraphs and functions.
pub(super) fn ancestors(model: &Model, value: ValueId) -> Vec<NodeId> {
    ancestors_among(model, value, |_| true)
}

/// As [`ancestors`], without the nodes that `counts` refuses and those that have a part only through them.
pub(super) fn ancestors_among(model: &Model, value: ValueId, counts: impl Fn(NodeId) -> bool) -> Vec<NodeId> {
    let mut found: Vec<NodeId> = model[value].producer().into_iter().filter(|&node| counts(node)).collect();
    let mut next = 0;
    while let Some(&node) = found.get(next) {
        let op = model[node].op();
        let bodies = op.attributes.graphs().chain(model.function(op).map(|function| function.body));
        let producers = model.dependencies(node).filter_map(|input| model[input].producer());
        for other in producers.chain(bodies.flat_map(|body| model.nodes(body))) {
            if !found.contains(&other) && counts(other) {
                found.push(other);
            }
        }
        next += 1;
    }
    found
}

/// Whether every runtime gives a node's result the same bits. ONNX Runtime does not round each step in float16.
pub(super) fn is_reproducible(model: &Model, facts: &Facts, node: NodeId) -> bool {
    let is_half = |value: &ValueId| matches!(facts.get(*value).dtype, Some(DType::F16 | DType::BF16));
    let op = model[node].op();
    is_among(op, EXACT) || (is_among(op, CORRECTLY_ROUNDED) && !model[node].outputs().iter().flatten().any(is_half))
}

/// The operands that a node turns into whole numbers.
pub(super) fn rounded_operands(model: &Model, facts: &Facts, node: NodeId) -> Vec<ValueId> {
    let (op, inputs) = (model[node].op(), model[node].inputs());
    let gives_integers =
        model[node].output(0).and_then(|output| facts.get(output).dtype).is_some_and(DType::is_integer);
    let operands = match &*op.op_type {
        "Ceil" | "Floor" | "Range" | "Round" => inputs,
        "Cast" if gives_integers => inputs,
        "Resize" | "Upsample" => &inputs[1..],
        _ => &[],
    };
    operands.iter().flatten().copied().filter(|&value| facts.get(value).dtype.is_some_and(DType::is_float)).collect()
}

/// The reproducible nodes whose last bit decides a whole number, or that round by adding and taking back a large one.
pub(super) fn decisive_nodes(model: &Model, facts: &Facts) -> HashSet<NodeId> {
    let shifts_far = |node: NodeId| {
        let constants = model[node].inputs().iter().flatten().filter_map(|&input| facts.get(input).constant());
        let mut elements = constants.filter_map(|tensor| tensor.to_f64s().ok()).flatten();
        is_among(model[node].op(), "Add Sub") && elements.any(|x| (ROUNDER..4.0 * ROUNDER).contains(&x.abs()))
    };
    let mut decisive = HashSet::new();
    for node in model.all_nodes() {
        for operand in rounded_operands(model, facts, node) {
            decisive.extend(ancestors_among(model, operand, |node| is_reproducible(model, facts, node)));
        }
        let before = model[node].inputs().iter().flatten().filter_map(|&input| model[input].producer());
        decisive
            .extend(before.filter(|&before| shifts_far(node) && shifts_far(before)).flat_map(|before| [before, node]));
    }
    decisive
}
