//! What each operator means, written once.
//!
//! One table, keyed by domain, name and opset, gives an operator's arity, attribute defaults, inference,
//! evaluation and purity, and its [`claims`]: types, traits, roles, cost and axis maps. Each family's file also has
//! typed views, which hide the differences between opsets from passes and from the engine.
//! [`Builder`] does the same for writing nodes.

mod builder;
mod call;
mod claims;
mod compute;
mod control;
mod expansions;
mod fact;
mod formula;
mod join;
mod microsoft;
mod ml;
mod movement;
pub(crate) mod nchwc;
mod prepared;
mod table;
pub(crate) mod work;

pub use builder::Builder;
pub use call::{Call, Symbols, normalize_axis};
pub(crate) use claims::cost::Cost;
pub(crate) use claims::numerics::Jump;
pub(crate) use claims::renumber::Renumbered;
pub(crate) use claims::roles::Role;
pub(crate) use claims::signature::{Container, Slots, TypeSet, ValueType};
pub(crate) use claims::traits::Trait;
pub(crate) use compute::quantized::{Codes, convert::Granularity};
pub(crate) use compute::spatial::resize::Resize;
pub(crate) use compute::temporal::recurrent::{CellKind, Recurrence};
pub(crate) use compute::temporal::signal::{dft_axis, dft_length, frame_length};
pub use compute::*;
pub(crate) use fact::broadcasts_to;
pub use fact::{Content, Dims, Fact, MAX_SYMBOLIC_ELEMENTS, broadcast_shapes};
pub use microsoft::attention::MultiHeadAttention;
pub(crate) use microsoft::block_gather::BlockTable;
pub use microsoft::fused_conv::FusedConv;
pub(crate) use microsoft::fused_gemm::GEMM_ACTIVATIONS;
pub use microsoft::fused_matmul::{FusedMatMul, MatMulLayout};
pub(crate) use microsoft::group_query::GroupQueryAttention;
pub use microsoft::normalization::SkipLayerNormalization;
pub use microsoft::rotary::RotaryEmbedding;
pub(crate) use movement::concat::concatenate;
pub use movement::concat::{Concat, Split};
pub use movement::gather::Gather;
pub use movement::generate::ConstantOfShape;
pub(crate) use movement::pad::sources as padding_sources;
pub use movement::pad::{Pad, PadMode};
pub use movement::reshape::Reshape;
pub(crate) use movement::reshape::{Squeeze, Unsqueeze};
pub use movement::slice::{Slice, SliceRange};
pub(crate) use movement::transpose::block_shuffle;
pub use movement::transpose::{Transpose, transpose};
pub(crate) use prepared::Prepared;
pub(crate) use table::entries;
pub use table::{Class, Fallback, NEWEST_OPSET, Op, first_opset, lookup};

/// Every family of operators.
const FAMILIES: &[&[Op]] = &[
    // Operators that move data.
    control::OPS,
    movement::concat::OPS,
    movement::gather::OPS,
    movement::generate::OPS,
    movement::pack::OPS,
    movement::pad::OPS,
    movement::repeat::OPS,
    movement::reshape::OPS,
    movement::scatter::OPS,
    movement::select::OPS,
    movement::sequence::OPS,
    movement::slice::OPS,
    movement::transpose::OPS,
    // Operators that compute.
    compute::elementwise::activation::OPS,
    compute::elementwise::arithmetic::OPS,
    compute::elementwise::cast::OPS,
    compute::elementwise::logic::OPS,
    compute::elementwise::random::OPS,
    compute::elementwise::unary::OPS,
    compute::linear::product::OPS,
    compute::quantized::convert::OPS,
    compute::quantized::product::OPS,
    compute::spatial::conv::OPS,
    compute::spatial::pool::OPS,
    compute::spatial::resize::OPS,
    compute::statistics::cumulative::OPS,
    compute::statistics::normalization::OPS,
    compute::statistics::reduce::OPS,
    compute::statistics::softmax::OPS,
    compute::declared::OPS,
    compute::linear::determinant::OPS,
    compute::linear::einsum::OPS,
    compute::linear::grouped::OPS,
    compute::spatial::regions::OPS,
    compute::spatial::sample::OPS,
    compute::statistics::loss::OPS,
    compute::temporal::attention::OPS,
    compute::temporal::recurrent::OPS,
    compute::temporal::rotary::OPS,
    compute::temporal::signal::OPS,
    compute::temporal::stateful::OPS,
    ml::OPS,
    // ONNX Runtime's own operators.
    microsoft::activation::OPS,
    microsoft::attention::OPS,
    microsoft::group_query::OPS,
    microsoft::normalization::OPS,
    microsoft::quantized::OPS,
    microsoft::rotary::OPS,
    microsoft::fused_conv::OPS,
    microsoft::fused_gemm::OPS,
    microsoft::fused_matmul::OPS,
    microsoft::experimental::OPS,
    microsoft::packed_matmul::OPS,
    microsoft::block_gather::OPS,
    microsoft::qlinear::OPS,
    nchwc::OPS,
];
