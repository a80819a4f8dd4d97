//! Reading a node as one step in a chain of constant scales and shifts.

use crate::ops::{Class, Trait};
use crate::passes::guards::check_no_broadcast;
use crate::rewrite::{Match, Miss, Node, OrMiss, Value, matching, require};
use crate::tensor::{DType, Tensor};

/// The largest shift that may be rounded together with other numbers. A larger one may be there to cancel an offset of
/// the data, and its rounding error would then swamp what is left.
const MAX_SHIFT: f64 = 8.0;

/// The same for 8-bit pixels. They are whole numbers, so such an error stays far below their own resolution.
const MAX_PIXEL_SHIFT: f64 = 256.0;

/// A node that scales or shifts `x` by a constant, and keeps its shape.
pub(super) struct Step<'a> {
    pub node: Node<'a>,
    pub x: Value<'a>,
    pub constant: Value<'a>,
    pub tensor: &'a Tensor,
    pub scales: bool,
    read: fn(f64) -> f64,
}

impl<'a> Step<'a> {
    /// Whether a node has the form of a step. [`Step::of`] then says what else may be wrong with it.
    pub fn is_like(node: Node) -> bool {
        Step::parts(node).is_ok()
    }

    pub fn of(node: Node<'a>) -> Match<Step<'a>> {
        let (x, constant) = Step::parts(node)?;
        let read: fn(f64) -> f64 = match node.op().op_type.as_str() {
            "Div" => f64::recip,
            "Sub" => |shift| -shift,
            _ => |number| number,
        };
        let tensor = constant.constant()?;
        check_no_broadcast(x, constant)?;
        require!(!x.producer().is_some_and(|source| source.has(Trait::Dequantizes)), "{x} is quantized");
        Ok(Step { node, x, constant, tensor, scales: node.is("Mul") || node.is("Div"), read })
    }

    /// The step that computes `y`, which only `reader` may read.
    pub fn before(y: Value<'a>, reader: Node) -> Match<Step<'a>> {
        let step = Step::of(y.producer().or_miss()?)?;
        y.private_to(reader)?;
        Ok(step)
    }

    fn parts(node: Node<'a>) -> Match<(Value<'a>, Value<'a>)> {
        matching!(["Mul", "Div", "Add", "Sub"].iter().any(|name| node.is(name)));
        node.either(
            |x, constant| if constant.is_stored() && !x.is_stored() { Ok((x, constant)) } else { Err(Miss::NoMatch) },
        )
    }

    /// The factors that it multiplies by, or the amounts that it adds.
    pub fn numbers(&self) -> Match<Vec<f64>> {
        Ok(self.tensor.to_f64s()?.into_iter().map(self.read).collect())
    }

    /// Declines if this factor follows a product or quotient of computed values, and so may complete a formula such as
    /// `x * (1 + erf(..)) * 0.5`. A product with a gate such as Sigmoid is complete already.
    pub fn check_stands_alone(&self) -> Match<()> {
        let Some(source) = self.x.producer().filter(|node| node.is("Mul") || node.is("Div")) else { return Ok(()) };
        let is_gate = |operand: Value| operand.producer().and_then(Node::entry).is_some_and(|op| op.range.is_some());
        let is_complete = source.inputs().any(|operand| operand.is_stored() || is_gate(operand));
        require!(is_complete, "{} may end an activation or a normalization that runtimes fuse", self.node);
        Ok(())
    }

    /// Declines if this shift is too large to be rounded together with other numbers.
    pub fn check_small(&self) -> Match<()> {
        let limit = if holds_pixels(self.x) { MAX_PIXEL_SHIFT } else { MAX_SHIFT };
        let is_small = self.numbers()?.iter().all(|shift| shift.abs() <= limit);
        require!(is_small, "{} shifts by so much that the sum would lose digits", self.node);
        Ok(())
    }
}

/// Whether a value holds 8-bit integers that have only been converted and rearranged.
fn holds_pixels(x: Value) -> bool {
    const MAX_MOVES: usize = 4;
    let keeps_values = |node: &Node| {
        node.class() == Class::Reshaping || ["Transpose", "Gather", "Slice", "Cast"].iter().any(|name| node.is(name))
    };
    let sources = std::iter::successors(Some(x), |x| x.producer().filter(keeps_values)?.optional(0));
    sources.take(MAX_MOVES + 1).any(|source| matches!(source.fact().dtype, Some(DType::U8 | DType::I8)))
}
