//! For each pass, its example and its nearest counterparts in other optimizers.

use crate::rewrite::Pass;

/// What helps a reader place a pass. A counterpart has the same purpose, but seldom the same conditions.
pub(crate) struct Notes {
    pass: &'static str,
    /// A golden case in which the pass fires, and its text.
    pub example_path: &'static str,
    pub example: &'static str,
    /// Names of ONNX Runtime's graph transformers and rules.
    pub ort: &'static [&'static str],
    pub onnxoptimizer: &'static [&'static str],
    /// Keys of TensorFlow's `tf.config.optimizer.set_experimental_options`.
    pub grappler: &'static [&'static str],
}

/// The notes on a built-in pass.
pub(crate) fn notes_on(pass: &Pass) -> Option<&'static Notes> {
    NOTES.iter().find(|notes| notes.pass == pass.name())
}

macro_rules! notes {
    ($($pass:literal / $case:literal: $ort:tt $onnxoptimizer:tt $grappler:tt;)+) => {&[$(Notes {
        pass: $pass,
        example_path: concat!("golden/", $pass, "/", $case, ".onnxtxt"),
        example: include_str!(concat!("../../golden/", $pass, "/", $case, ".onnxtxt")),
        ort: &$ort,
        onnxoptimizer: &$onnxoptimizer,
        grappler: &$grappler,
    }),+]};
}

const NOTES: &[Notes] = notes! {
    // pass / example: [ONNX Runtime] [onnxoptimizer] [Grappler]
    "dead-code" / "chain": [] ["eliminate_deadend", "eliminate_unused_initializer"] ["disable_model_pruning"];
    "inline-functions" / "attributes": ["always, on loading"] [] ["function_optimization"];
    "constant-if" / "both_ways": ["ConstantFolding"] ["eliminate_if_with_const_cond"] ["loop_optimization"];
    "identity" / "inner": ["EliminateIdentity"] ["eliminate_identity"] ["dependency_optimization"];
    "constant-folding" / "chain": ["ConstantFolding"] ["extract_constant_to_initializer", "eliminate_shape_op"]
        ["constant_folding"];
    "duplicate-constants" / "equal": ["ConstantSharing"] ["eliminate_duplicate_initializer"]
        ["arithmetic_optimization"];
    "no-ops" / "chain": ["EliminateSlice", "EliminateDropout", "ExpandElimination", "CastElimination"]
        ["eliminate_nop_*"] ["constant_folding", "arithmetic_optimization"];
    "zero-states" / "lstm": [] [] [];
    "neutral-operands" / "arithmetic": ["NoopElimination"] ["eliminate_nop_with_unit"] ["constant_folding"];
    "add-zero" / "scalar": ["NoopElimination"] ["eliminate_nop_with_unit"] ["constant_folding"];
    "common-subexpressions" / "commuted": ["CommonSubexpressionElimination"] ["eliminate_common_subexpression"]
        ["arithmetic_optimization"];
    "shape-arithmetic" / "late_shape": [] ["eliminate_shape_gather", "eliminate_slice_after_shape"]
        ["shape_optimization"];
    "reshape-chains" / "run": ["ReshapeFusion"] ["fuse_consecutive_squeezes", "fuse_consecutive_unsqueezes"]
        ["arithmetic_optimization"];
    "gemm-reshapes" / "dynamic": [] [] [];
    "reshape-targets" / "split_heads": ["ReshapeFusion"] ["fuse_concat_into_reshape"] ["shape_optimization"];
    "casts" / "widened_first": ["CastChainElimination", "PreShapeNodeElimination"] [] [];
    "repeated-operators" / "pairs": [] ["eliminate_consecutive_idempotent_ops"] ["arithmetic_optimization"];
    "selections" / "negated": ["NotWhereFusion"] ["rewrite_where"] ["constant_folding"];
    "reciprocals" / "quotient": ["DivMulFusion"] [] [];
    "relu-clip" / "relu_first": ["FuseReluClip"] [] [];
    "requantization" / "same_scale": ["DoubleQDQPairsRemover"] [] [];
    "label-encoders" / "composed": ["LabelEncoderFusion"] [] [];
    "full-scatter" / "whole_grid": [] [] [];
    "broadcasts" / "expanded_mask": [] [] [];
    "concats" / "nested": [] ["fuse_consecutive_concats"] ["constant_folding"];
    "slice-chains" / "two_axes": [] ["fuse_consecutive_slices"] [];
    "space-to-depth" / "rows_first": ["SliceConcatToSpaceToDepthFusion"] [] [];
    "gathers-to-split" / "covering": ["GatherSliceToSplitFusion"] [] [];
    "trivial-loop" / "once": [] [] ["loop_optimization"];
    "loop-invariants" / "hoisted": [] [] ["loop_optimization"];
    "layer-norm" / "pow": ["LayerNormFusionL1"] [] ["remapping"];
    "rms-norm" / "inverse-root": ["SimplifiedLayerNormFusion"] [] [];
    "gelu" / "erf": ["GeluFusionL1"] [] ["remapping"];
    "swish" / "silu": ["QuickGeluFusion"] [] ["remapping"];
    "softplus" / "definition": [] [] [];
    "softsign" / "quotient": [] [] [];
    "mish" / "product": [] [] ["remapping"];
    "hard-sigmoid" / "relu6": [] [] [];
    "leaky-relu" / "max": [] [] ["remapping"];
    "elu" / "where": [] [] [];
    "softmax" / "stable": [] ["fuse_consecutive_log_softmax"] [];
    "ort-norm" / "layer": ["LayerNormFusionL2", "SimplifiedLayerNormFusion"] [] ["remapping"];
    "ort-gelu" / "erf": ["GeluFusionL2", "FastGeluFusion"] [] ["remapping"];
    "quick-gelu" / "silu": ["QuickGeluFusion"] [] ["remapping"];
    "rotary-embedding" / "shared-angles": [] [] [];
    "attention" / "plain": ["AttentionFusion"] [] [];
    "standard-rotary-embedding" / "shared-angles": [] [] [];
    "standard-attention" / "plain": [] [] [];
    "merge-transposes" / "merge": ["TransposeOptimizer"] ["fuse_consecutive_transposes", "eliminate_nop_transpose"]
        ["arithmetic_optimization"];
    "unit-transpose" / "before-reshape": [] [] [];
    "reshaped-transpose" / "batched-heads": [] [] [];
    "push-transposes" / "two-operands": ["TransposeOptimizer"] [] ["layout_optimizer"];
    "transposed-reductions" / "softmax": ["TransposeOptimizer"] [] ["layout_optimizer"];
    "matmul-add" / "bias": ["MatMulAddFusion"] ["fuse_matmul_add_bias_into_gemm"] ["remapping"];
    "fold-batch-norm" / "conv": ["ConvBNFusion", "MatMul_BatchNormalization_Fusion"] ["fuse_bn_into_conv"]
        ["remapping"];
    "fold-scale-bias" / "conv-all-four": ["ConvAddFusion", "ConvMulFusion"] ["fuse_add_bias_into_conv"]
        ["constant_folding", "remapping"];
    "move-operand-scale" / "two-scales": ["MatMulScaleFusion"] [] [];
    "gemm-add" / "free-slot": ["GemmSumFusion"] [] ["remapping"];
    "gemm-transpose" / "operands": ["GemmTransposeFusion"] ["fuse_transpose_into_gemm"] ["arithmetic_optimization"];
    "fold-pad" / "conv": ["Pad_Fusion"] ["fuse_pad_into_conv", "fuse_pad_into_pool"] [];
    "summed-convs" / "centre-tap": [] [] [];
    "chained-convs" / "pointwise-second": [] [] [];
    "merge-products" / "adapter": [] [] [];
    "scale-shift-chains" / "normalization": [] [] ["constant_folding"];
    "fold-channel-order" / "bgr": [] [] [];
    "fold-input-scale" / "factor": [] [] ["arithmetic_optimization"];
    "early-selection" / "last-position": [] [] [];
    "decompose" / "activations": ["always, on loading"] [] [];
    "integer-matmul" / "one-scale": ["MatMulIntegerToFloatFusion", "DynamicQuantizeMatMulFusion"] [] [];
    "attention-projections" / "separate": ["AttentionFusion"] ["fuse_qkv"] [];
    "embed-layer-norm" / "position-ids": ["EmbedLayerNormFusion"] [] [];
    "residual-sum" / "wide": [] [] [];
    "skip-layer-norm" / "bias": ["SkipLayerNormFusion", "BiasSkipLayerNormFusion"] [] [];
    "bias-gelu" / "standard": ["BiasGeluFusion"] [] ["remapping"];
    "gemm-activation" / "attributes": ["GemmActivationFusion"] [] ["remapping"];
    "widen-float16" / "island": [] [] [];
    "conv-transpose-as-conv" / "image": [] [] [];
    "conv-integer-as-float" / "zero_points": [] [] [];
    "fourier-as-product" / "stft": [] [] [];
    "matmul-as-conv" / "channels_last": [] [] [];
    "affine-as-conv" / "channels": [] [] [];
    "mean-as-pool" / "image": [] [] [];
    "bound-as-clip" / "max": [] [] [];
    "square-as-product" / "square": [] [] [];
    "short-sum" / "power": [] [] [];
    "float-softmax" / "dequantized": [] [] [];
    "row-blocks" / "feed_forward": [] [] [];
    "winograd" / "signal": [] [] [];
    "conv-as-row" / "chain": [] [] [];
    "conv-as-matmul" / "pointwise": [] [] [];
    "pad-channels" / "eleven": [] [] [];
    "conv-activation" / "relu": ["ConvActivationFusion"] [] ["remapping"];
    "duplicate-weights" / "equal": [] ["eliminate_duplicate_initializer"] ["arithmetic_optimization"];
    "sibling-projections" / "gemms": [] ["fuse_qkv"] [];
    "hoist-over-split" / "heads": [] [] [];
    "fused-matmul" / "scores": ["MatmulTransposeFusion", "MatMulScaleFusion"] [] ["arithmetic_optimization"];
    "nchwc-layout" / "residual_block": ["NchwcTransformer"] [] ["layout_optimizer"];
    "conv-add" / "residual-relu": ["ConvAddActivationFusion"] [] ["remapping"];
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pass_has_one_row() {
        let missing: Vec<_> = crate::passes::all().filter(|pass| notes_on(pass).is_none()).map(|p| p.name()).collect();
        assert!(missing.is_empty(), "add a row to src/passes/notes.rs for {missing:?}");
        assert_eq!(NOTES.len(), crate::passes::all().count());
    }
}
