//! The user's choices, as rules and checks see them.

use super::Proving;
use super::choices::Alternatives;
use super::level::Level;
use crate::ir::NodeId;
use crate::target::Target;

/// The user's choices that rules and their checks depend on.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    /// The bytes of constants that rewriting may add, in one rewrite and on balance.
    pub growth_budget: u64,
    /// The channels per block of the NCHWc layout; `None` takes this CPU's.
    pub block_size: Option<usize>,
    /// Nodes that no patch may remove, and whose outputs keep their names.
    pub keep: Vec<NodeId>,
    /// Makes no more than this many rewrites.
    pub stop_after: Option<usize>,
    /// Whether the user vouches that integer inputs used as attention masks hold only 0 and 1.
    pub binary_masks: bool,
    /// Whether the user vouches that no batch or sequence that they pass is empty.
    pub nonempty_inputs: bool,
    /// The level of the run, which promises less of the result the higher it is.
    pub level: Level,
    /// Where the result will run.
    pub target: Target,
    /// Whether the user has asked for standard operators that some runtimes lack.
    pub uncommon_operators: bool,
    /// Whether the user has chosen the passes by name, and not by level.
    pub names_passes: bool,
    pub alternatives: Alternatives,
    pub proving: Proving,
}

impl Settings {
    /// Whether the run keeps the promises of level `basic`.
    pub fn is_basic(&self) -> bool {
        self.level <= Level::Basic
    }
}
