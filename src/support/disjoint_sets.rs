//! Union-find, for gathering nodes into connected pieces.

/// A partition of the numbers below some bound.
pub(crate) struct DisjointSets {
    parents: Vec<usize>,
}

impl DisjointSets {
    /// Each number in a set of its own.
    pub fn new(len: usize) -> DisjointSets {
        DisjointSets { parents: (0..len).collect() }
    }

    /// The member that stands for the whole set.
    pub fn root(&mut self, mut member: usize) -> usize {
        while self.parents[member] != member {
            self.parents[member] = self.parents[self.parents[member]];
            member = self.parents[member];
        }
        member
    }

    /// Merges the sets of two members, under the root of the second.
    pub fn unite(&mut self, a: usize, b: usize) {
        let root = self.root(a);
        self.parents[root] = self.root(b);
    }
}
