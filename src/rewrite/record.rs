//! The driver's record of what fired and what was declined.

use crate::ir::NodeId;

/// Everything that one optimization did and declined to do. Its ids refer to the optimized model,
/// in which removed nodes stay readable.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Record {
    /// The applied patches, in order.
    pub rewrites: Vec<Rewrite>,
    /// The near misses that remain in the final graph.
    pub declines: Vec<Decline>,
    /// Advice on what would let the optimizer do more.
    pub hints: Vec<String>,
}

/// One applied patch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rewrite {
    /// The pass that proposed it.
    pub pass: &'static str,
    /// The node that the rule was asked about; `None` if it was a constant.
    pub root: Option<NodeId>,
    /// The matched nodes, then those that nothing read any more.
    pub removed: Vec<NodeId>,
    /// The nodes that took their place.
    pub added: Vec<NodeId>,
}

/// A pattern that was found and left alone.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Decline {
    /// The pass that found it.
    pub pass: &'static str,
    /// The pattern's root; for a constant, a node that reads it.
    pub node: NodeId,
    /// Why, in the user's terms.
    pub reason: String,
}
