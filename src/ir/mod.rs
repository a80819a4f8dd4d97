//! The graph, its edits, and its structural verifier.
//!
//! A [`Model`] owns three arenas: graphs, nodes and values. Edges are ids and names are only labels.
//! A value knows its producer and every use, whether that is a graph output or a node in a nested
//! subgraph, so an edit costs what it touches. Ids are never reused: a removed node stays readable,
//! which is what lets a record of rewrites refer to it.

mod arena;
mod attribute;
mod calls;
pub(crate) mod census;
mod edit;
mod entities;
mod external;
mod extract;
mod fragment;
mod functions;
mod import;
mod indexed;
mod magic;
mod model;
mod names;
mod order;
mod resolve;
mod search;
#[cfg(test)]
mod tests;
mod ties;
mod types;
mod verify;
mod weights;

pub use arena::{GraphId, NodeId, ValueId};
pub use attribute::{AttrValue, Attribute, Attributes};
pub use entities::{Def, Function, Graph, Node, Operator, Port, Use, Value, ValueList};
pub(crate) use external::{DataFiles, NoDataFiles};
pub(crate) use fragment::{Fragment, Spliced, Step};
pub use functions::Functions;
pub use indexed::Indexed;
pub(crate) use magic::{UTF8_MARK, opening, opens_with, refuse_failed_download};
pub use model::{Header, Model, Opsets};
pub(crate) use resolve::{MAX_NESTING, MAX_RANK, Resolver, check_nesting, check_rank, stored_shape};
pub use ties::TiedAxes;
pub(crate) use types::Encoding;
pub use types::{
    DeclaredDim, DimSize, Initializer, Notes, SparseTensor, StoredTensor, TensorType, Type, TypeKind, ValueInfo,
};

/// The domain of ONNX Runtime's fused operators.
pub(crate) const MICROSOFT: &str = "com.microsoft";

/// The domain of ONNX Runtime's blocked-layout operators.
pub(crate) const NCHWC: &str = "com.microsoft.nchwc";

/// Maps the default domain's long name, `ai.onnx`, to its usual empty one.
pub(crate) fn canonical_domain(domain: &str) -> &str {
    if domain == "ai.onnx" { "" } else { domain }
}
pub(crate) use weights::UNLISTED_SINCE;
