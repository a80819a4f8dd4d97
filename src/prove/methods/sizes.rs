//! The algebra of sizes: small integer tensors are equal if they hold the same expressions.
//!
//! ```text
//! Gather(Shape(Relu(x)), 0)   =>   Gather(Shape(x), 0)          both hold `batch`
//! ```
//!
//! Inference gives such a tensor one polynomial in the model's sizes for each element. Those polynomials are
//! canonical, so equal ones are equal for all sizes. The new side is inferred here from its operands alone, and
//! inference gives up on an expression that could wrap around in its integer type.

use crate::prove::claim::{Claim, Pair};
use crate::prove::conditions::Known;

pub(super) fn proves(claim: &Claim, known: &Known, pair: &Pair) -> bool {
    let (before, after) = (claim.fact(pair.before), claim.fact(pair.after));
    let is_empty = || before.dtype.is_some() && before.element_count().is_some_and(|count| count == 0);
    let holds_the_same = || before.known_elements().is_some_and(|elements| after.known_elements() == Some(elements));
    // Floats that follow from static sizes, such as a scale of one over the root of a width.
    let is_same_constant = || before.constant().is_some_and(|tensor| after.constant() == Some(tensor));
    known.same_layout(pair.before, pair.after) && (is_empty() || holds_the_same() || is_same_constant())
}
