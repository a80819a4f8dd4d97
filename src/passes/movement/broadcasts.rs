//! ```text
//! Add(x, Expand(m, shape))            =>   Add(x, m)
//! Add(x, ConstantOfShape(shape))      =>   Add(x, a scalar)
//! Neg(ConstantOfShape<3>(shape))      =>   ConstantOfShape<-3>(shape)
//! ```
//!
//! An elementwise operator broadcasts by itself, so a copy made only to be broadcast is wasted. The copy stays
//! unless inference proves that the result has the same shape without it.

use crate::ir::{Operator, ValueId};
use crate::ops::{self, Class, Dims, Fact, broadcast_shapes};
use crate::rewrite::{Answer, Match, Miss, Node, OrMiss, Pass, Patch, Roots, Rule, Value, decline, matching};
use crate::target::Pitfall;
use crate::tensor::{DType, Tensor};

pub const PASS: Pass = Pass::rounding(
    "broadcasts",
    "Leaves broadcasting to elementwise operators, in place of Expand and ConstantOfShape",
    &[
        Rule::new(Roots::Class(Class::Broadcasting), skip_copy),
        Rule::new(Roots::Class(Class::Broadcasting), refill),
        Rule::new(Roots::Class(Class::Unary), refill),
    ],
);

fn skip_copy(node: Node) -> Answer {
    let mut miss = Miss::NoMatch;
    for (slot, operand) in node.inputs().enumerate() {
        let Some(copy) = operand.producer().filter(|copy| copy.is("Expand") || copy.is("ConstantOfShape")) else {
            continue;
        };
        let mut patch = node.patch();
        let (small, mut shape) = source(copy, &mut patch)?;
        for (_, other) in node.inputs().enumerate().filter(|&(other, _)| other != slot) {
            shape = broadcast_shapes(&shape, other.shape()?)?;
        }
        // Before opset 8 the variadic operators do not broadcast, and PRelu never broadcasts its data.
        let may_broadcast = node.opset() >= 8 && !(node.is("PRelu") && slot == 0);
        let breaks_mean = node.is("Mean") && slot == 0 && node.settings().avoid(Pitfall::MeanThatBroadcasts).is_err();
        if may_broadcast && !breaks_mean && *shape == *node.output()?.shape()? {
            let result = patch.copy_first(node, &[(slot, small)])?;
            patch.keeps_what_matters();
            return patch.finish(result);
        }
        miss = decline!("{copy} may be what gives {node} its shape");
    }
    Err(miss)
}

/// What a copy repeats, and its shape.
fn source(copy: Node, patch: &mut Patch) -> Match<(ValueId, Dims)> {
    if copy.is("Expand") {
        return Ok((copy.input(0)?.id, copy.input(0)?.shape()?.iter().cloned().collect()));
    }
    Ok((patch.constant(fill_of(copy)?), Dims::new()))
}

fn fill_of(fill: Node) -> Match<Tensor> {
    Ok(ops::ConstantOfShape::of(&fill.call()?)?.value.reshape(&[])?)
}

fn refill(node: Node) -> Answer {
    let fill = node.inputs().find_map(|input| input.made_by("ConstantOfShape").ok()).or_miss()?;
    let (filled, result) = (fill.output()?, node.output()?);
    let is_uniform = |input: Value| input == filled || input.scalar().is_some();
    matching!(node.inputs().all(is_uniform) && filled.has_shape_of(result) && node.is_pure());

    let element = Fact::from(fill_of(fill)?);
    let mut call = node.call()?;
    for (input, &id) in call.inputs.iter_mut().zip(node.input_slots()) {
        *input = input.map(|fact| if id == Some(filled.id) { &element } else { fact });
    }
    let results = call.evaluate()?;
    let value = results.first().or_miss()?.reshape(&[1])?;
    let dtype = value.dtype();
    matching!(dtype.is_integer() || matches!(dtype, DType::F16 | DType::F32 | DType::F64 | DType::Bool));
    let mut patch = node.patch();
    if call.is_reproducible(&results) {
        patch.keeps_what_matters();
    }
    let refilled = patch.absorb([fill]).node(Operator::new("ConstantOfShape").with("value", value), fill.inputs());
    patch.finish(refilled)
}
