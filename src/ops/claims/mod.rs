//! What an entry of the table claims about its operator, for code that does not know the operator by name.
//!
//! | Claim | Without one |
//! |---|---|
//! | The [types](signature) that each slot takes | Types are not checked. |
//! | Its [traits] | It has none, so no rule that needs one fires. |
//! | Each operand's [role](roles) | The operand is data to compute with. |
//! | Its [cost] | It takes one operation for each element of its result. |
//! | How its [axes] map from inputs to the result | Any element of the result may depend on any element of an input. |
//! | How to [renumber] its axes | It does not run on transposed data. |
//!
//! `tests` holds each claim against the operator's own evaluation.

pub(super) mod axes;
pub(super) mod cost;
pub(super) mod numerics;
pub(super) mod renumber;
pub(super) mod roles;
pub(super) mod signature;
#[cfg(test)]
mod tests;
pub(super) mod traits;
