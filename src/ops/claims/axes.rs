//! Which axes of its inputs each axis of an operator's result follows.
//!
//! An axis of the result *follows* some axes of the inputs if position `i` along it is computed from position `i` along
//! those alone, and in the same way for every `i`. Picking positions from the result is then the same as picking them
//! from those inputs first. In `MatMul(a[b,m,k], w[k,n])` the first two axes follow those of `a`, and the last follows
//! that of `w`. Every other axis is *mixed*, as is the one that a Softmax normalizes.

use smallvec::{SmallVec, smallvec};

use crate::dim::Dim;
use crate::ops::{Call, Class, Fact, Op};

/// An axis of one input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct InputAxis {
    pub slot: usize,
    pub axis: usize,
}

/// The axes that one axis of the result follows. One of size 1 may be broadcast, and then serves every position.
pub(crate) type Followed = SmallVec<[InputAxis; 2]>;

/// Maps one axis of the first result, given that result's shape. `None` if the axis is mixed, or too little is known.
pub(in crate::ops) type AxisMap = fn(&Call, &[Dim], usize) -> Option<Followed>;

impl Op {
    pub(in crate::ops) const fn axes(self, axes: AxisMap) -> Op {
        Op { axes: Some(axes), ..self }
    }
}

impl Call<'_> {
    /// The axes that an axis of the first result follows, unless it is mixed. An operand that
    /// [lists sizes](super::roles::Role::Target) is not among them, though it must change if the axis changes its size.
    pub(crate) fn followed(&self, result: &Fact, axis: usize) -> Option<Followed> {
        let shape = result.shape.as_deref().filter(|shape| axis < shape.len() && !self.is_random())?;
        let map = self.op.axes.or(match self.op.class {
            Class::Unary => Some(first as AxisMap),
            Class::Broadcasting => Some(broadcast),
            Class::Reshaping => Some(reshaped),
            Class::General => None,
        })?;
        // The maps may take an operand's rank for granted, which a malformed node does not honour.
        let exists = |input: &InputAxis| self.size(input.slot, input.axis as i64).is_some();
        map(self, shape, axis).filter(|followed| followed.iter().all(exists))
    }
}

pub(in crate::ops) fn of_input(slot: usize, axis: usize) -> Followed {
    smallvec![InputAxis { slot, axis }]
}

/// The axis, so far from the end, of each of these inputs that is present and has one.
pub(in crate::ops) fn from_end(call: &Call, slots: impl IntoIterator<Item = usize>, back: usize) -> Option<Followed> {
    let mut followed = Followed::new();
    for (slot, input) in slots.into_iter().filter_map(|slot| Some((slot, call.optional(slot)?))) {
        followed.extend(input.rank()?.checked_sub(back).map(|axis| InputAxis { slot, axis }));
    }
    Some(followed)
}

/// The same axis of the first input.
pub(in crate::ops) fn first(_: &Call, _: &[Dim], axis: usize) -> Option<Followed> {
    Some(of_input(0, axis))
}

/// The same axis of the first input, unless that is `mixed`.
pub(in crate::ops) fn unless(mixed: bool, axis: usize) -> Option<Followed> {
    (!mixed).then(|| of_input(0, axis))
}

/// Only the samples of a batch are independent.
pub(in crate::ops) fn batch(_: &Call, _: &[Dim], axis: usize) -> Option<Followed> {
    unless(axis > 0, axis)
}

/// Each channel of each sample is independent.
pub(in crate::ops) fn planes(_: &Call, _: &[Dim], axis: usize) -> Option<Followed> {
    unless(axis > 1, axis)
}

/// The first input's axis, and the only axis of the parameters that hold one number for each channel.
pub(in crate::ops) fn per_channel(call: &Call, axis: usize) -> Option<Followed> {
    let parameters = if axis == 1 { 1..call.inputs.len() } else { 0..0 };
    Some(of_input(0, axis).into_iter().chain(from_end(call, parameters, 1)?).collect())
}

/// NumPy's broadcasting aligns all inputs at their last axis.
pub(in crate::ops) fn broadcast(call: &Call, shape: &[Dim], axis: usize) -> Option<Followed> {
    from_end(call, 0..call.inputs.len(), shape.len() - axis)
}

/// A reshape keeps an axis that has the same size and the same number of elements after it, or before it.
fn reshaped(call: &Call, shape: &[Dim], axis: usize) -> Option<Followed> {
    let from = call.optional(0)?.shape.as_ref()?;
    let count = |sizes: &[Dim]| sizes.iter().cloned().product::<Dim>();
    let (before, after) = (count(&shape[..axis]), count(&shape[axis + 1..]));
    let is_kept = |&source: &usize| {
        from[source] == shape[axis] && (count(&from[source + 1..]) == after || count(&from[..source]) == before)
    };
    Some(of_input(0, (0..from.len()).find(is_kept)?))
}
