//! Looking at the graph around each rewrite, for what the record cannot tell afterwards.

use super::Rewrite;
use crate::ir::{Model, NodeId, ValueId};

/// A moment at which the driver shows the model.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Event<'a> {
    /// A patch is about to be applied.
    Before {
        /// The nodes that it will remove.
        removed: &'a [NodeId],
        /// The existing values that will stand in for others.
        reused: &'a [ValueId],
    },
    /// That patch has been applied.
    After(&'a Rewrite),
}

pub(crate) type Watcher<'a> = &'a mut dyn FnMut(&Model, Event);
