//! ```text
//! y = Slice(x, all of it)   y = Cast(x, its own type)   y = Pad(x, zeros)   ...   =>   x
//! ```
//!
//! Operators that select, pad or rearrange do nothing when their parameters say so. For most of them it is enough
//! that inference proves the shape unchanged; a reversing Slice and a Pad that both adds and crops are the
//! exceptions.
//!
//! Dropout is a no-op only outside training mode, and only if nothing reads its mask.

use crate::dim::Dim;
use crate::ops::{self, Class};
use crate::rewrite::{Answer, Node, OrMiss, Pass, Roots, Rule, matching, require};
use crate::tensor::DType;

pub const PASS: Pass = Pass::exact(
    "no-ops",
    "Removes Cast, Slice, Expand, Pad, Dropout and similar nodes where they change nothing",
    &[
        Rule::new(Roots::Class(Class::Reshaping), same_shape),
        Rule::on(&["Expand", "Tile", "ReduceMax", "ReduceMin"], same_shape),
        Rule::on(&["Cast", "CastLike"], same_type),
        Rule::on(&["Concat", "Sum", "Mean", "Max", "Min"], single_operand),
        Rule::on(&["Slice"], whole_slice),
        Rule::on(&["Split"], single_part),
        Rule::on(&["Pad"], zero_pad),
        Rule::on(&["Transpose"], identity_permutation),
        Rule::on(&["Gather"], identity_indices),
        Rule::on(&["Dropout"], inference_dropout),
        Rule::on(&["MaxPool"], unit_window),
    ],
);

fn bypass(node: Node) -> Answer {
    node.forward(node.input(0)?)
}

fn same_shape(node: Node) -> Answer {
    matching!(!node.is("Identity") && node.input(0)?.has_shape_of(node.output()?));
    bypass(node)
}

fn same_type(node: Node) -> Answer {
    let dtype = node.input(0)?.fact().dtype.or_miss()?;
    matching!(node.output()?.fact().dtype == Some(dtype));
    require!(dtype != DType::F8E5M2, "a saturating Cast to {dtype} turns an infinity into a number");
    bypass(node)
}

fn single_operand(node: Node) -> Answer {
    node.operands::<1>()?;
    bypass(node)
}

fn whole_slice(node: Node) -> Answer {
    let slice = ops::Slice::of(&node.call()?).ok();
    let is_whole = |range: &ops::SliceRange| range.start == Some(Dim::ZERO) && range.end == Some(i64::MAX.into());
    matching!(slice.as_ref().is_some_and(|slice| slice.ranges.iter().all(|range| range.step == Some(1))));
    matching!(
        node.input(0)?.has_shape_of(node.output()?) || slice.is_some_and(|slice| slice.ranges.iter().all(is_whole))
    );
    bypass(node)
}

fn single_part(node: Node) -> Answer {
    matching!(node.model()[node.id].outputs().len() == 1);
    bypass(node)
}

fn zero_pad(node: Node) -> Answer {
    let is_zero = |pad: ops::Pad| pad.amounts.iter().all(|amounts| *amounts == (Some(Dim::ZERO), Some(Dim::ZERO)));
    matching!(ops::Pad::of(&node.call()?).is_ok_and(is_zero));
    bypass(node)
}

fn identity_permutation(node: Node) -> Answer {
    matching!(ops::Transpose::of(&node.call()?).is_ok_and(|view| view.perm.is_sorted()));
    bypass(node)
}

fn identity_indices(node: Node) -> Answer {
    let [data, indices] = node.operands()?;
    matching!(data.has_shape_of(node.output()?));
    matching!(
        indices.fact().ints().is_some_and(|indices| (0..).zip(indices).all(|(position, index)| position == index))
    );
    bypass(node)
}

fn inference_dropout(node: Node) -> Answer {
    require!(node.is_pure(), "{node} may be in training mode, where it drops elements at random");
    bypass(node)
}

fn unit_window(node: Node) -> Answer {
    let window = ops::Window::of_pool(&node.call()?).ok().or_miss()?;
    matching!(window.kernel.iter().chain(&window.strides).all(|&size| size == 1));
    matching!(window.pads.iter().all(|&amount| amount == 0));
    bypass(node)
}
