//! Reading attention's weights, from the Softmax to the product with the values.
//!
//! PyTorch exports `Where(IsNaN(weights), 0, weights)` there if the mask is boolean, so that a query without keys gets
//! zeros. A Softmax gives NaN to a whole row or not at all, so the same can be done to the much smaller result.

use super::operand::{Heads, Sequence};
use super::scores::unchanged_from;
use crate::ir::ValueId;
use crate::ops::Builder;
use crate::passes::near_miss::stopped;
use crate::rewrite::{Match, Node, OrMiss, Value};
use crate::tensor::{DType, Tensor};

/// How many nodes may stand between the Softmax and the product.
const MAX_STEPS: usize = 6;

pub struct Weights<'a> {
    /// The Softmax and the nodes after it.
    pub nodes: Vec<Node<'a>>,
    /// Whether weights that are NaN become 0.
    pub zeroes_nan: bool,
}

impl<'a> Weights<'a> {
    /// Reads the way from `softmax` to `value`, which `reader` takes as its weights.
    pub fn of(softmax: Node<'a>, mut value: Value<'a>, mut reader: Node<'a>) -> Match<Weights<'a>> {
        let mut weights = Weights { nodes: Vec::new(), zeroes_nan: false };
        while let Some(node) = value.producer().filter(|_| weights.nodes.len() < MAX_STEPS) {
            reader = node;
            weights.nodes.push(node);
            if node == softmax {
                return Ok(weights);
            } else if let Ok((source, test)) = without_nan(value) {
                weights.nodes.push(test);
                (value, weights.zeroes_nan) = (source, true);
            } else {
                let Some(source) = unchanged_from(value) else { break };
                value = source;
            }
        }
        Err(stopped(reader, format_args!("the weights of {softmax} to reach the values as they are")))
    }
}

/// Reads `Where(IsNaN(x), 0, x)`, and gives `x` and the IsNaN.
fn without_nan(value: Value) -> Match<(Value, Node)> {
    let [is_nan, zero, x] = value.made_by("Where")?.operands()?;
    let test = is_nan.made_by("IsNaN")?;
    (test.input(0)? == x && zero.scalar() == Some(0.0) && value.has_shape_of(x)).then_some((x, test)).or_miss()
}

/// Replaces each NaN in a fused `result` by what weights of 0 would give: 0, or NaN if a value is not finite.
/// Each of the `shared` heads of the values serves `groups` heads of the result.
pub fn zero_nan(
    builder: &mut Builder,
    result: Sequence,
    values: Sequence,
    (shared, groups): (&Heads, usize),
    dtype: DType,
) -> Match<ValueId> {
    let inputs = [values.id(), builder.constant(Tensor::from_f64s(dtype, &[], &[0.0])?)];
    let terms = builder.node("Mul", inputs);
    let mut sums = builder.reduce("ReduceSum", terms, [values.axis()], true);
    let [count, size, groups] = [shared.count, shared.size, groups].map(|number| number as i64);
    if groups > 1 {
        let inputs = [builder.reshape(sums, [0, count, 1, size]), builder.ints([1, 1, groups, 1])];
        sums = builder.node("Tile", inputs);
    }
    match result {
        _ if groups == 1 && result.axis() == values.axis() => {}
        Sequence::Rows(_) => sums = builder.reshape(sums, [0, 1, count * groups * size]),
        Sequence::Heads(_) => sums = builder.reshape(sums, [0, count * groups, 1, size]),
    }
    let is_nan = builder.node("IsNaN", [result.id()]);
    Ok(builder.node("Where", [is_nan, sums, result.id()]))
}
