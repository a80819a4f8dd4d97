//! Passes that apply identities of arithmetic and logic.

pub mod add_zero;
pub mod casts;
pub mod label_encoders;
pub mod neutral_operands;
pub mod reciprocals;
pub mod relu_clip;
pub mod repeated_operators;
pub mod requantization;
pub mod selections;

use crate::rewrite::Value;
use crate::tensor::{Element, with_element};

/// Whether a value is a constant whose elements are all `number`, down to the sign of a zero.
fn is_filled_with(value: Value, number: f64) -> bool {
    let Some(tensor) = value.fact().constant().filter(|tensor| !tensor.is_empty()) else { return false };
    // Comparing bytes stops at the first difference, so a large weight is not read.
    with_element!(tensor.dtype(), T => {
        let wanted = T::from_f64(number);
        tensor.bytes().chunks_exact(size_of::<T>()).all(|element| element == bytemuck::bytes_of(&wanted))
    }, _ => false)
}
