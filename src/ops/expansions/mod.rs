//! Standard operators written in older ones, for models that go down to an opset which lacks them.
//!
//! Those that ONNX Runtime had first, such as Gelu and LayerNormalization, share its operators' formulas.

mod attention;
mod elementwise;
mod layers;

pub(super) use attention::attention;
pub(super) use elementwise::{cast_like, celu, filled, gated, hard_swish, mish, or_equal, thresholded_relu};
pub(super) use layers::{group_normalization, rotary_embedding, triangle};

pub(super) use super::microsoft::activation::{gelu, quick_gelu as swish};
pub(super) use super::microsoft::normalization::plain as layer_normalization;
