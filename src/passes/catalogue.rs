//! Every pass, with its level and its place in the pipeline.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;

use super::Level::{self, All, Basic, Extended};
use super::{
    algebra, alternatives, attention, cleanup, control, decompose, fused, layout, linear, movement, recognize, shapes,
    transposes,
};
use crate::error::{Error, Result};
use crate::rewrite::Pass;

/// Passes that run together until none fires. Within a stage, the earlier pass is asked first.
pub(crate) struct Stage {
    pub name: &'static str,
    pub passes: &'static [(Level, &'static Pass)],
    /// Whether the passes go on running beside those of later stages.
    pub stays_on: bool,
}

/// The stages in order. Each waits for the one before, whose patterns it could otherwise break up.
pub(crate) const STAGES: &[Stage] = &[
    SIMPLIFY,
    WIDEN,
    RECOGNIZE,
    ABSORB,
    DECOMPOSE,
    RESPELL,
    RESPELL_CONVOLUTIONS,
    FUSE,
    PACK,
    FUSE_PRODUCTS,
    LAYOUT,
    FUSE_RESIDUALS,
];

/// Removes what exporters leave behind, so that later patterns need not look past it.
const SIMPLIFY: Stage = Stage {
    name: "simplify",
    stays_on: true,
    passes: &[
        (Basic, &cleanup::dead_code::PASS),
        (Basic, &control::inline_functions::PASS),
        (Basic, &control::constant_if::PASS),
        (Basic, &cleanup::identity::PASS),
        (Basic, &cleanup::constant_folding::PASS),
        (Basic, &cleanup::duplicate_constants::PASS),
        (Basic, &cleanup::no_ops::PASS),
        (Basic, &cleanup::zero_states::PASS),
        (Basic, &algebra::neutral_operands::PASS),
        (Basic, &algebra::add_zero::PASS),
        (Basic, &cleanup::common_subexpressions::PASS),
        (Basic, &shapes::shape_arithmetic::PASS),
        (Basic, &shapes::reshape_chains::PASS),
        (Basic, &shapes::gemm_reshapes::PASS),
        (Basic, &shapes::reshape_targets::PASS),
        (Basic, &algebra::casts::PASS),
        (Basic, &algebra::repeated_operators::PASS),
        (Basic, &algebra::selections::PASS),
        (Basic, &algebra::reciprocals::PASS),
        (Basic, &algebra::relu_clip::PASS),
        (Extended, &algebra::requantization::PASS),
        (Basic, &algebra::label_encoders::PASS),
        (Basic, &movement::full_scatter::PASS),
        (Basic, &movement::broadcasts::PASS),
        (Basic, &movement::concats::PASS),
        (Basic, &movement::slice_chains::PASS),
        (Basic, &movement::space_to_depth::PASS),
        (Basic, &movement::gathers_to_split::PASS),
        (Basic, &control::trivial_loop::PASS),
        (Basic, &control::loop_invariants::PASS),
    ],
};

/// Changes the precision, before any pattern is turned down for its type.
const WIDEN: Stage = Stage { name: "widen", stays_on: false, passes: &[(Basic, &alternatives::widen_float16::PASS)] };

/// Puts a name on spelled-out activations and normalizations, while their arithmetic is intact.
const RECOGNIZE: Stage = Stage {
    name: "recognize",
    stays_on: true,
    passes: &[
        // Into standard operators, where the opset has them.
        (Basic, &recognize::normalization::LAYER),
        (Basic, &recognize::normalization::RMS),
        (Basic, &recognize::gelu::PASS),
        (Basic, &recognize::swish::PASS),
        (Basic, &recognize::soft::SOFTPLUS),
        (Basic, &recognize::soft::SOFTSIGN),
        (Basic, &recognize::mish::PASS),
        (Basic, &recognize::hard_sigmoid::PASS),
        (Basic, &recognize::leaky_relu::PASS),
        (Basic, &recognize::elu::PASS),
        (Basic, &recognize::softmax::PASS),
        // Into ONNX Runtime's, where it has not.
        (Extended, &recognize::normalization::FOR_ORT),
        (Extended, &recognize::gelu::FOR_ORT),
        (Extended, &recognize::swish::FOR_ORT),
        // The core of attention, before its scale and its Transposes move elsewhere.
        (Extended, &attention::rotary::PASS),
        (Extended, &attention::multi_head::PASS),
        // ONNX's own come second, since only ONNX Runtime's go on to take in their projections.
        (Basic, &attention::standard_rotary::PASS),
        (Basic, &attention::standard::PASS),
    ],
};

/// Moves transposes, scales and biases into the operators and weights next to them.
const ABSORB: Stage = Stage {
    name: "absorb",
    stays_on: true,
    passes: &[
        // Transposes.
        (Basic, &transposes::merge_transposes::PASS),
        (Basic, &transposes::unit_transpose::PASS),
        (Basic, &transposes::reshaped_transpose::PASS),
        (Basic, &transposes::push_transposes::PASS),
        (Basic, &transposes::transposed_reductions::PASS),
        // Matrix products and convolutions.
        (Basic, &linear::matmul_add::PASS),
        (Basic, &linear::fold_batch_norm::PASS),
        (Basic, &linear::fold_scale_bias::PASS),
        (Basic, &linear::move_operand_scale::PASS),
        (Basic, &linear::gemm_add::PASS),
        (Basic, &linear::gemm_transpose::PASS),
        (Basic, &linear::fold_pad::PASS),
        (Basic, &linear::summed_convs::PASS),
        (Basic, &linear::chained_convs::PASS),
        (Basic, &linear::merge_products::PASS),
        (Basic, &linear::scale_shift_chains::PASS),
        (Basic, &linear::fold_channel_order::PASS),
        (Basic, &linear::fold_input_scale::PASS),
        // Work whose result is not read.
        (Basic, &movement::early_selection::PASS),
    ],
};

/// Replaces what a named target lacks, and the stages above have not removed.
const DECOMPOSE: Stage = Stage { name: "decompose", stays_on: true, passes: &[(Basic, &decompose::PASS)] };

/// Offers other spellings, once the weights have absorbed what they can. Several of them write a Conv.
const RESPELL: Stage = Stage {
    name: "respell",
    stays_on: false,
    passes: &[
        (Basic, &alternatives::conv_transpose_as_conv::PASS),
        (Basic, &alternatives::conv_integer_as_float::PASS),
        (Basic, &alternatives::fourier_as_product::PASS),
        (Basic, &alternatives::matmul_as_conv::PASS),
        (Basic, &alternatives::affine_as_conv::PASS),
        (Basic, &alternatives::mean_as_pool::PASS),
        (Basic, &alternatives::bound_as_clip::PASS),
        (Basic, &alternatives::square_as_product::PASS),
        (Basic, &alternatives::short_sum::PASS),
        (Extended, &alternatives::float_softmax::PASS),
        (Basic, &alternatives::row_blocks::PASS),
    ],
};

/// Offers other spellings of every Conv, those of the stage before included.
const RESPELL_CONVOLUTIONS: Stage = Stage {
    name: "respell convolutions",
    stays_on: false,
    passes: &[
        (Basic, &alternatives::winograd::PASS),
        (Basic, &alternatives::conv_as_row::PASS),
        (Basic, &alternatives::conv_as_matmul::PASS),
        (Basic, &alternatives::pad_channels::PASS),
    ],
};

/// Fuses into ONNX Runtime's operators.
const FUSE: Stage = Stage {
    name: "fuse",
    stays_on: true,
    passes: &[
        // Transformer blocks, the longest patterns first.
        (Extended, &attention::integer_matmul::PASS),
        (Extended, &attention::projections::PASS),
        (Extended, &attention::embeddings::PASS),
        (Extended, &attention::residual_sum::PASS),
        (Extended, &attention::skip_norm::PASS),
        (Extended, &attention::bias_gelu::PASS),
        // Matrix products and convolutions.
        (Extended, &fused::gemm_activation::PASS),
        (Extended, &fused::conv_activation::PASS),
    ],
};

/// Joins and shares weights, which would keep the stages above from changing them one by one.
const PACK: Stage = Stage {
    name: "pack",
    stays_on: false,
    passes: &[
        // Twins go first, so that neither is packed with a sibling.
        (Basic, &cleanup::duplicate_weights::PASS),
        (Basic, &linear::sibling_projections::PASS),
        (Basic, &linear::hoist_over_split::PASS),
    ],
};

/// Fuses into the MatMuls that are left, which until now were part of longer patterns.
const FUSE_PRODUCTS: Stage = Stage {
    name: "fuse products",
    stays_on: false,
    passes: &[
        (Extended, &fused::fused_matmul::PASS),
        // A product that has taken in its scale may now join its siblings.
        (Basic, &linear::sibling_projections::PASS),
        (Basic, &linear::hoist_over_split::PASS),
    ],
};

/// Changes the memory layout.
const LAYOUT: Stage = Stage {
    name: "layout",
    stays_on: false,
    passes: &[
        (All, &layout::nchwc_layout::PASS),
        // Convs that shared their weights have each made a blocked copy.
        (Basic, &cleanup::duplicate_weights::PASS),
    ],
};

/// Fuses into the Convs that have kept their layout.
const FUSE_RESIDUALS: Stage =
    Stage { name: "fuse residuals", stays_on: false, passes: &[(All, &fused::conv_add::PASS)] };

/// A pass that runs in two stages is listed twice.
fn entries() -> impl Iterator<Item = (Level, &'static Pass)> {
    STAGES.iter().flat_map(|stage| stage.passes).copied()
}

/// The built-in passes, in the order in which they first run.
pub fn all() -> impl Iterator<Item = &'static Pass> {
    static DISTINCT: LazyLock<Vec<&Pass>> = LazyLock::new(|| {
        let mut seen = FxHashSet::default();
        entries().map(|(_, pass)| pass).filter(|pass| seen.insert(pass.name())).collect()
    });
    DISTINCT.iter().copied()
}

/// The lowest level that runs a pass. For a pass from elsewhere, the lowest whose promise it keeps.
pub fn level_of(pass: &Pass) -> Level {
    let listed = entries().find(|(_, listed)| listed.name() == pass.name());
    listed.map_or(if pass.is_portable() { Basic } else { Extended }, |(level, _)| level)
}

/// Whether a pass waits until the graph is simple, and then joins or lays out what is left.
pub(crate) fn is_late(pass: &Pass) -> bool {
    STAGES
        .iter()
        .filter(|stage| !stage.stays_on)
        .flat_map(|stage| stage.passes)
        .any(|(_, late)| late.name() == pass.name())
}

/// Whether the named pass fuses a decomposed activation, normalization or attention.
pub(crate) fn recognizes(name: &str) -> bool {
    RECOGNIZE.passes.iter().any(|(_, pass)| pass.name() == name)
}

/// The built-in pass of this name.
///
/// # Errors
/// Suggests the nearest name.
pub fn find(name: &str) -> Result<&'static Pass> {
    find_among(all(), name)
}

pub(super) fn find_among<'p>(passes: impl Iterator<Item = &'p Pass>, name: &str) -> Result<&'p Pass> {
    let passes: Vec<&Pass> = passes.collect();
    passes.iter().copied().find(|pass| pass.name() == name).ok_or_else(|| {
        let likeness = |other: &str| strsim::jaro_winkler(other, &name.to_lowercase());
        let names = passes.iter().map(|pass| pass.name());
        let nearest = names.max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default();
        Error::Usage(format!("there is no pass `{name}`; did you mean `{nearest}`? `graphwright passes` lists them"))
    })
}
