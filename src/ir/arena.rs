//! Typed indices into a model's arenas.

macro_rules! id {
    ($(#[$doc:meta] $name:ident),+) => {$(
        #[$doc]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(std::num::NonZeroU32);

        impl $name {
            pub(super) fn new(index: usize) -> Self {
                // Stored plus one, so that an optional id takes four bytes.
                let stored = u32::try_from(index + 1).ok().and_then(std::num::NonZeroU32::new);
                Self(stored.expect("memory runs out long before 2^32 entries"))
            }

            /// The position in the arena, for side tables.
            pub fn index(self) -> usize {
                self.0.get() as usize - 1
            }
        }
    )+};
}

id! {
    /// Names the main graph, a subgraph or a function body.
    GraphId,
    /// Names a node anywhere in a model.
    NodeId,
    /// Names a value anywhere in a model.
    ValueId
}
