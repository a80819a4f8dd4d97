//! A model's local functions, and finding one in constant time.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::{Function, GraphId, Indexed, Operator};

/// The local functions, in file order.
pub type Functions = Indexed<Function, Index>;

/// Positions in the list.
#[derive(Clone, Debug, Default)]
pub struct Index {
    /// By the hash of a [`key`], so that a search copies no name.
    by_key: FxHashMap<u64, SmallVec<[usize; 1]>>,
    by_body: FxHashMap<GraphId, usize>,
}

/// What a call and its function have in common.
fn key(op: &Operator) -> (&str, &str, &str) {
    (op.domain(), &op.op_type, &op.overload)
}

impl Functions {
    fn positions(&self) -> &Index {
        self.index_by(|functions| {
            let mut index = Index::default();
            for (position, function) in functions.iter().enumerate() {
                index.by_key.entry(FxBuildHasher.hash_one(key(&function.signature))).or_default().push(position);
                index.by_body.insert(function.body, position);
            }
            index
        })
    }

    /// The position of the first function that an operator calls.
    pub(super) fn position(&self, op: &Operator) -> Option<usize> {
        if self.is_empty() {
            return None;
        }
        let alike = self.positions().by_key.get(&FxBuildHasher.hash_one(key(op)))?;
        alike.iter().copied().find(|&position| key(&self[position].signature) == key(op))
    }

    /// The function whose body a graph is.
    pub(crate) fn with_body(&self, graph: GraphId) -> Option<&Function> {
        self.positions().by_body.get(&graph).map(|&position| &self[position])
    }
}
