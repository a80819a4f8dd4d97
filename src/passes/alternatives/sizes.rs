//! Sizes that are numbers where the model fixes them, and are computed in the graph where it does not.

use crate::ir::ValueId;
use crate::rewrite::{Match, Patch, Value};
use crate::tensor::Tensor;

#[derive(Clone, Copy)]
pub(super) enum Size {
    Fixed(i64),
    /// An int64 vector of one element.
    Computed(ValueId),
}

/// In a Reshape's target, copies the size at the same place. Unlike -1, that works for an empty batch too.
pub(super) const SAME: Size = Size::Fixed(0);

impl From<usize> for Size {
    fn from(size: usize) -> Size {
        Size::Fixed(size as i64)
    }
}

impl Size {
    pub fn of(patch: &mut Patch, value: Value, axis: usize) -> Match<Size> {
        if let Some(size) = value.shape()?[axis].as_int() {
            return Ok(Size::Fixed(size));
        }
        let shape = patch.node("Shape", [value]);
        Ok(Size::Computed(patch.slice(shape, &[[0, axis as i64, axis as i64 + 1]])))
    }

    pub fn vector(self, patch: &mut Patch) -> ValueId {
        match self {
            Size::Fixed(size) => patch.ints([size]),
            Size::Computed(vector) => vector,
        }
    }

    fn combine(self, patch: &mut Patch, op: &str, other: Size, fixed: fn(i64, i64) -> i64) -> Size {
        if let (Size::Fixed(a), Size::Fixed(b)) = (self, other) {
            return Size::Fixed(fixed(a, b));
        }
        let operands = [self.vector(patch), other.vector(patch)];
        Size::Computed(patch.node(op, operands))
    }

    pub fn plus(self, patch: &mut Patch, other: impl Into<Size>) -> Size {
        self.combine(patch, "Add", other.into(), i64::saturating_add)
    }

    pub fn minus(self, patch: &mut Patch, other: impl Into<Size>) -> Size {
        self.combine(patch, "Sub", other.into(), i64::saturating_sub)
    }

    pub fn times(self, patch: &mut Patch, other: impl Into<Size>) -> Size {
        self.combine(patch, "Mul", other.into(), i64::saturating_mul)
    }

    /// Rounds down, for a size that is not negative.
    pub fn over(self, patch: &mut Patch, divisor: usize) -> Size {
        self.combine(patch, "Div", divisor.into(), |a, b| a / b)
    }

    pub fn product(patch: &mut Patch, sizes: &[Size]) -> Size {
        sizes.iter().copied().reduce(|a, b| a.times(patch, b)).unwrap_or(Size::Fixed(1))
    }

    /// The vector `[0, step, 2 step, ...]` with this many elements.
    pub fn ramp(self, patch: &mut Patch, step: impl Into<Size>) -> ValueId {
        let count = self.vector(patch);
        let limits =
            [patch.constant(Tensor::scalar(0i64)), patch.squeeze(count, [0]), patch.constant(Tensor::scalar(1i64))];
        let operands = [patch.node("Range", limits), step.into().vector(patch)];
        patch.node("Mul", operands)
    }
}

/// The sizes as one int64 vector.
pub(super) fn list(patch: &mut Patch, sizes: &[Size]) -> ValueId {
    let fixed = |size: &Size| if let Size::Fixed(size) = size { Some(*size) } else { None };
    if let Some(numbers) = sizes.iter().map(fixed).collect::<Option<Vec<i64>>>() {
        return patch.ints(numbers);
    }
    let parts: Vec<ValueId> = sizes.iter().map(|size| size.vector(patch)).collect();
    patch.concat(parts, 0)
}

/// Reshapes all axes after the batch. None of the new sizes may come out as 0.
pub(super) fn reshape_entries(patch: &mut Patch, data: ValueId, sizes: &[Size]) -> ValueId {
    let target = list(patch, &[&[SAME], sizes].concat());
    patch.node("Reshape", [data, target])
}
