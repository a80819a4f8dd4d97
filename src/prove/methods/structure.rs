//! Structural equality: the same function of the same operands gives the same result.
//!
//! ```text
//! a = Add(x, y)   b = Add(y, x)   =>   b is a
//! ```
//!
//! The work is done while the claim is built, by hash-consing. A [`Claim`](crate::prove::claim::Claim) looks each
//! step up by its [meaning](crate::prove::meaning) and its operands before it adds one, so equal terms get one id.
//! Three things make that sound:
//!
//! - Constants and attributes are compared bit for bit, so 0 and -0 differ.
//! - Operands are reordered only where the operator table says that this keeps every bit.
//! - A node that is random or unknown equals only its own copy, as when a branch is inlined.
//!
//! This settles duplicates, Constant nodes and inlining. Dead code leaves no pair to compare at all.

use crate::prove::claim::Pair;

pub(super) fn proves(pair: &Pair) -> bool {
    pair.before == pair.after
}
