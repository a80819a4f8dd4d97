//! Which layers a runtime really computes in integers.
//!
//! Q/DQ nodes only permit integer arithmetic. A runtime that does not recognize their pattern dequantizes, computes in
//! float32, and is slower than it was.

use serde::Serialize;

use crate::error::Result;
use crate::ir::census::OpCounts;
use crate::ir::{Model, Operator};
use crate::passes::Level;
use crate::runtimes::ort_dump;

const INTEGER_LAYERS: [&str; 12] = [
    "ConvInteger",
    "DynamicQuantizeLSTM",
    "DynamicQuantizeMatMul",
    "MatMulBnb4",
    "MatMulInteger",
    "MatMulIntegerToFloat",
    "MatMulNBits",
    "QAttention",
    "QGemm",
    "QLinearConv",
    "QLinearConvTranspose",
    "QLinearMatMul",
];

const FLOAT_LAYERS: [&str; 11] = [
    "Conv",
    "ConvTranspose",
    "FusedConv",
    "FusedGemm",
    "FusedMatMul",
    "GRU",
    "Gemm",
    "LSTM",
    "MatMul",
    "NhwcFusedConv",
    "RNN",
];

/// The products, convolutions and recurrent layers in a runtime's own optimized graph, by operator.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct RuntimeLayers {
    /// Those that compute in integers.
    pub integer: OpCounts,
    /// Those that compute in floating point.
    pub float: OpCounts,
}

/// Counts the layers in what ONNX Runtime makes of a model at its default level, on this CPU.
pub fn runtime_layers(model: &Model) -> Result<RuntimeLayers> {
    let (dump, mut layers) = (ort_dump(model, Level::All)?, RuntimeLayers::default());
    for op in dump.all_nodes().into_iter().map(|node| dump[node].op()) {
        if is_integer_layer(op) {
            *layers.integer.entry(op.op_type.clone()).or_default() += 1;
        } else if FLOAT_LAYERS.contains(&op.op_type.as_str()) {
            *layers.float.entry(op.op_type.clone()).or_default() += 1;
        }
    }
    Ok(layers)
}

pub(super) fn is_integer_layer(op: &Operator) -> bool {
    INTEGER_LAYERS.contains(&op.op_type.as_str())
}
