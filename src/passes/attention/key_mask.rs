//! Proving that a mask only hides whole keys, so that a fused operator can take it as `[batch, keys]`.
//!
//! The kernels add a penalty wherever such a mask is not positive. A model computes `(1 - mask) · penalty`, which
//! is the same only if the mask holds nothing but 0 and 1. Its type must prove that, or the user vouch for it.

use super::scores::Mask;
use crate::dim::Dim;
use crate::ir::ValueId;
use crate::ops::{Builder, Class};
use crate::passes::recognize::polynomial::{Polynomial, is_arithmetic};
use crate::rewrite::Value;
use crate::tensor::DType;

const MAX_STEPS: usize = 12;

/// A mask that adds 0 to the scores of some keys, and `penalty` to those of the others.
pub struct KeyMask<'a> {
    flags: Value<'a>,
    /// Whether a set flag hides its key.
    hides: bool,
    pub penalty: f32,
}

fn is_binary(value: Value) -> bool {
    value.fact().dtype == Some(DType::Bool) || (value.settings().binary_masks && value.producer().is_none())
}

impl<'a> KeyMask<'a> {
    pub fn of(mask: Mask<'a>, batch: &Dim, keys: &Dim) -> Option<KeyMask<'a>> {
        let reader = Reader { flat: [batch.clone(), keys.clone()] };
        let (flags, added) = match mask {
            Mask::Added(added) => reader.read(added, true, MAX_STEPS)?,
            Mask::Filled { condition, hides, fill } => {
                let (flags, holds) = reader.read(condition, true, MAX_STEPS)?;
                (flags, holds.map(|holds| if (holds != 0.0) == hides { fill } else { 0.0 }))
            }
            Mask::Subtracted(_) | Mask::Scaled(_) => return None,
        };
        match added {
            [penalty, 0.0] => Some(KeyMask { flags, hides: false, penalty: penalty as f32 }),
            [0.0, penalty] => Some(KeyMask { flags, hides: true, penalty: penalty as f32 }),
            _ => None,
        }
    }

    /// The mask in int32, positive for the visible keys.
    pub fn build(&self, builder: &mut Builder) -> ValueId {
        let visible = if self.hides {
            let flags = builder.cast(self.flags.id, DType::Bool);
            builder.node("Not", [flags])
        } else {
            self.flags.id
        };
        builder.cast(visible, DType::I32)
    }
}

struct Reader {
    flat: [Dim; 2],
}

impl Reader {
    /// The flags that decide a value, and what it is where they are 0 and 1. `broadcasts` says whether the value
    /// is still lined up with the scores, as `[batch, 1, 1, keys]`.
    fn read<'a>(&self, value: Value<'a>, broadcasts: bool, steps: usize) -> Option<(Value<'a>, [f64; 2])> {
        let (shape, steps) = (value.fact().shape.as_deref()?, steps.checked_sub(1)?);
        if !broadcasts && shape == self.flat && is_binary(value) {
            return Some((value, [0.0, 1.0]));
        }
        let node = value.producer()?;
        let mut variables = node.inputs().filter(|input| input.scalar().is_none());
        let source = variables.next()?;
        if node.class() == Class::Reshaping {
            let lined_up = [self.flat[0].clone(), Dim::ONE, Dim::ONE, self.flat[1].clone()];
            return self.read(node.optional(0).filter(|_| !broadcasts || shape == lined_up)?, false, steps);
        }
        if node.is("Expand") {
            return self.read(node.optional(0).filter(|_| broadcasts)?, true, steps);
        }
        let (flags, before) = self.read(Some(source).filter(|_| variables.next().is_none())?, broadcasts, steps)?;
        let after = if node.is("Cast") && before.iter().all(|&number| number == 0.0 || number == 1.0) {
            before
        } else if node.is("Not") {
            before.map(|number| 1.0 - number)
        } else if node.is("Where") {
            let (then, otherwise) = (node.optional(1)?.scalar()?, node.optional(2)?.scalar()?);
            before.map(|number| if number != 0.0 { then } else { otherwise })
        } else if is_arithmetic(node) && value.fact().dtype?.is_float() {
            let [factor, offset] = Polynomial::over(value, &[source])?.coefficients([&[1], &[]])?;
            before.map(|number| factor * number + offset)
        } else {
            return None;
        };
        Some((flags, after))
    }
}
