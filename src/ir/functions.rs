//! A model's local functions, and finding one in constant time.

use std::hash::BuildHasher;
use std::ops::{Deref, DerefMut};
use std::sync::OnceLock;

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::{Function, GraphId, Operator};

/// The local functions, in file order. Read and change them as a `Vec`.
#[derive(Clone, Debug, Default)]
pub struct Functions {
    list: Vec<Function>,
    /// Made on first need, and dropped when the list may change.
    index: OnceLock<Index>,
}

/// Positions in the list.
#[derive(Clone, Debug, Default)]
struct Index {
    /// By the hash of a [`key`], so that a search copies no name.
    by_key: FxHashMap<u64, SmallVec<[usize; 1]>>,
    by_body: FxHashMap<GraphId, usize>,
}

/// What a call and its function have in common.
fn key(op: &Operator) -> (&str, &str, &str) {
    (op.domain(), &op.op_type, &op.overload)
}

impl Functions {
    fn index(&self) -> &Index {
        self.index.get_or_init(|| {
            let mut index = Index::default();
            for (position, function) in self.list.iter().enumerate() {
                index.by_key.entry(FxBuildHasher.hash_one(key(&function.signature))).or_default().push(position);
                index.by_body.insert(function.body, position);
            }
            index
        })
    }

    /// The position of the first function that an operator calls.
    pub(super) fn position(&self, op: &Operator) -> Option<usize> {
        if self.list.is_empty() {
            return None;
        }
        let alike = self.index().by_key.get(&FxBuildHasher.hash_one(key(op)))?;
        alike.iter().copied().find(|&position| key(&self.list[position].signature) == key(op))
    }

    /// The function whose body a graph is.
    pub(crate) fn with_body(&self, graph: GraphId) -> Option<&Function> {
        self.index().by_body.get(&graph).map(|&position| &self.list[position])
    }
}

impl From<Vec<Function>> for Functions {
    fn from(list: Vec<Function>) -> Functions {
        Functions { list, index: OnceLock::new() }
    }
}

impl Deref for Functions {
    type Target = Vec<Function>;

    fn deref(&self) -> &Vec<Function> {
        &self.list
    }
}

impl DerefMut for Functions {
    fn deref_mut(&mut self) -> &mut Vec<Function> {
        self.index.take();
        &mut self.list
    }
}

impl<'a> IntoIterator for &'a Functions {
    type Item = &'a Function;
    type IntoIter = std::slice::Iter<'a, Function>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a> IntoIterator for &'a mut Functions {
    type Item = &'a mut Function;
    type IntoIter = std::slice::IterMut<'a, Function>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter_mut()
    }
}
