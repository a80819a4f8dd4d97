"""onnxsim's names for what it does, and the passes that do the same here."""

_LAYOUT = ("reshape-chains", "unit-transpose", "reshaped-transpose")
_SHAPES = ("shape-arithmetic", "reshape-targets")

FOLDING = ("constant-folding", *_SHAPES)

# Each optimizer, and every pass that could do its work. A pass often does more, so skipping it is the cautious reading.
OPTIMIZERS: dict[str, tuple[str, ...]] = {
    "nop": (),
    "eliminate_common_subexpression": ("common-subexpressions",),
    "eliminate_consecutive_idempotent_ops": ("repeated-operators", "reshape-chains"),
    "eliminate_deadend": ("dead-code",),
    "eliminate_duplicate_initializer": ("duplicate-constants", "duplicate-weights"),
    "eliminate_identity": ("identity",),
    "eliminate_if_with_const_cond": ("constant-if",),
    "eliminate_nop_cast": ("no-ops", "casts"),
    "eliminate_nop_concat": ("no-ops", "concats"),
    "eliminate_nop_dropout": ("no-ops",),
    "eliminate_nop_expand": ("no-ops", "broadcasts"),
    "eliminate_nop_flatten": ("no-ops", "reshape-chains"),
    "eliminate_nop_monotone_argmax": (),
    "eliminate_nop_pad": ("no-ops", "fold-pad"),
    "eliminate_nop_reshape": ("no-ops", "reshape-chains"),
    "eliminate_nop_split": ("no-ops", "concats"),
    "eliminate_nop_transpose": ("no-ops", "merge-transposes"),
    "eliminate_nop_with_unit": ("neutral-operands", "add-zero"),
    "eliminate_shape_gather": _SHAPES,
    "eliminate_shape_op": _SHAPES,
    "eliminate_slice_after_shape": _SHAPES,
    "eliminate_unused_initializer": ("dead-code",),
    "fuse_add_bias_into_conv": ("fold-scale-bias",),
    "fuse_bn_into_conv": ("fold-batch-norm",),
    "fuse_concat_into_reshape": ("reshape-targets",),
    "fuse_consecutive_concats": ("concats",),
    "fuse_consecutive_log_softmax": ("softmax",),
    "fuse_consecutive_reduce_unsqueeze": _LAYOUT,
    "fuse_consecutive_slices": ("slice-chains",),
    "fuse_consecutive_squeeze_unsqueeze": _LAYOUT,
    "fuse_consecutive_squeezes": _LAYOUT,
    "fuse_consecutive_transposes": ("merge-transposes", "push-transposes", "reshaped-transpose"),
    "fuse_consecutive_unsqueezes": _LAYOUT,
    "fuse_matmul_add_bias_into_gemm": ("matmul-add",),
    "fuse_pad_into_conv": ("fold-pad",),
    "fuse_pad_into_pool": ("fold-pad",),
    "fuse_qkv": ("sibling-projections",),
    "fuse_transpose_into_gemm": ("gemm-transpose",),
    "rewrite_where": ("selections",),
}

# The keywords that have no counterpart: the one value that asks for nothing, and what to do instead.
WITHOUT_COUNTERPART: dict[str, tuple[object, str]] = {
    "check_atol": (1e-5, "differences are relative to each output's size; set `check_rtol=`"),
    "custom_lib": (None, "custom operators pass through, but cannot be run"),
    "custom_rewriter": (None, "write the rewrite with `graphwright.rules`, and pass `rules=`"),
    "external_data_threshold": ("100MB", "weights go to a data file if the input had one, or beyond 2 GiB"),
    "extra_optimizers": (None, "every portable pass runs already; `graphwright.optimize` has higher levels"),
    "function_rewrite_rules": (None, "write the rewrite with `graphwright.rules`, and pass `rules=`"),
    "gemm_fusion_backend": ("ort_cpu", 'use `skipped_optimizers=["matmul-add"]` for a backend without Gemm'),
    "import_custom_schemas": (True, "no schemas are read: unknown operators pass through"),
    "initializers_as_constants": (True, "`graphwright.optimize` takes `keep=` for the nodes to leave"),
    "input_fill": ("random", "give `input_data=`"),
    "merge_ort_profile": (False, "use `graphwright bench`"),
    "ort_profile": (None, "use `graphwright bench`"),
    "profile": (None, "use `graphwright.explain`"),
    "providers": (None, "constants are folded without a runtime"),
    "skip_shape_inference": (False, "the passes rest on inference"),
}
