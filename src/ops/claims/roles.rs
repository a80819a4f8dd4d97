//! What an operator does with each of its operands.

use crate::dim::Dim;
use crate::ops::{Call, Op, normalize_axis};

/// The meaning of one input slot.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Role {
    /// Numbers to compute with.
    Data,
    /// Elements that are copied to the result as they are.
    Moved,
    /// Only its shape is read.
    Measured,
    /// Only its element type is read.
    Typed,
    /// Positions. The function gives the sizes of the axes that they run along, as far as those are known.
    Index(fn(&Call) -> Vec<Dim>),
    /// How many positions of each row are real. The function gives the length of a row.
    Length(fn(&Call) -> Option<Dim>),
    /// Which positions are real, and which are padding.
    Mask,
    /// Axes, which must differ from each other.
    Axes,
    /// The target of a Reshape.
    Target,
    /// Sizes, repeats or amounts of padding. The result grows with them.
    Size,
    /// A count, which cannot make the result larger than the data.
    Count,
    /// The start of a range or the condition of a loop: any value will do, and it decides how much is computed.
    Control,
    /// Floats that decide the result's size and where it samples the data.
    Scales,
    /// Floats that are places in an image.
    Coordinates,
    /// An angle, of which every digit counts.
    Angle,
    /// A number to divide by.
    Divisor,
    /// A variance, a quantization scale, or the operand of a root or logarithm.
    Positive,
    /// A probability, or the operand of an inverse trigonometric function.
    Fraction,
}

impl Role {
    /// Whether the operand's values decide how large the result is, or how long it takes.
    pub fn steers_sizes(self) -> bool {
        matches!(self, Role::Size | Role::Control | Role::Scales)
    }

    /// Whether the operand's elements are read at all.
    pub fn reads_elements(self) -> bool {
        !matches!(self, Role::Measured | Role::Typed)
    }
}

impl Op {
    /// The role of each slot. Slots after these hold data, unless they are unlimited, in which case the last repeats.
    pub(in crate::ops) const fn roles(self, roles: &'static [Role]) -> Op {
        Op { roles, ..self }
    }

    pub(crate) fn role(&self, slot: usize) -> Role {
        let repeated = self.roles.last().filter(|_| self.max_inputs == usize::MAX);
        self.roles.get(slot).or(repeated).copied().unwrap_or(Role::Data)
    }

    /// Whether the elements in this slot are copied to the result.
    pub(crate) fn moves(&self, slot: usize) -> bool {
        matches!(self.role(slot), Role::Moved)
    }
}

impl Call<'_> {
    /// The size of an input's axis, which may count from the end.
    pub(crate) fn size(&self, slot: usize, axis: i64) -> Option<Dim> {
        let shape = self.optional(slot)?.shape.as_ref()?;
        Some(shape[normalize_axis(axis, shape.len()).ok()?].clone())
    }
}

/// Indices into the first operand, along the attribute `axis`.
pub(in crate::ops) const ALONG_AXIS: Role =
    Role::Index(|call| call.int("axis").ok().and_then(|axis| call.size(0, axis)).into_iter().collect());

/// Rows of indices into the leading axes of the first operand, after any batch axes.
pub(in crate::ops) const ALONG_LEADING_AXES: Role = Role::Index(|call| {
    let first = call.int("batch_dims").unwrap_or(0);
    let depth = call.size(1, -1).and_then(|depth| depth.as_int()).unwrap_or(1).min(8);
    (0..depth).filter_map(|axis| call.size(0, first.saturating_add(axis))).collect()
});
