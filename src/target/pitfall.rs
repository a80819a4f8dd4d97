//! Forms that are valid ONNX, and that some runtime refuses or runs slowly.
//!
//! The rule that would write such a form names it, and the tables say which runtimes mind.

use super::Target;

/// A form that a rule can write, and that is bad for some target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pitfall {
    /// A Gemm in another type than float, in place of a MatMul or of a Gemm without a bias.
    GemmBeyondFloat,
    /// A Gemm whose operands are not known to agree in depth.
    GemmOfOpenDepth,
    /// A Flatten of several sizes that are not numbers.
    FlattenOfOpenSizes,
    /// A Reshape that turns an open size into a number.
    ReshapeOfOpenSize,
    /// A Mean that broadcasts its first operand.
    MeanThatBroadcasts,
    /// A recurrent layer without an initial state, whose batch is not a number.
    NoStateForOpenBatch,
    /// A QuantizeLinear or DequantizeLinear elsewhere than where the quantizer put it.
    MovedQuantizer,
    /// The Add before a LayerNormalization, where the runtime would fuse the two.
    ResidualAdd,
    /// One product and a Split, in place of several products.
    SplitOfProjections,
    /// A weight that is read through a Transpose.
    TransposedWeight,
    /// `x` times its HardSigmoid, in place of a decomposed HardSwish.
    GatedHardSigmoid,
    /// A float constant that a subgraph takes from an outer graph.
    OuterConstant,
    /// A MatMul of several matrices, in place of a product of all their rows.
    StackedRows,
    /// A Softplus, in place of an Exp, an Add and a Log.
    Softplus,
}

/// What a pitfall does to a runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Harm {
    Fails,
    Slow,
}

impl Pitfall {
    /// The pitfall of this name in a table.
    pub(super) fn named(name: &str) -> Option<Pitfall> {
        Some(match name {
            "gemm-beyond-float" => Pitfall::GemmBeyondFloat,
            "gemm-of-open-depth" => Pitfall::GemmOfOpenDepth,
            "flatten-of-open-sizes" => Pitfall::FlattenOfOpenSizes,
            "reshape-of-open-size" => Pitfall::ReshapeOfOpenSize,
            "mean-that-broadcasts" => Pitfall::MeanThatBroadcasts,
            "no-state-for-open-batch" => Pitfall::NoStateForOpenBatch,
            "moved-quantizer" => Pitfall::MovedQuantizer,
            "residual-add" => Pitfall::ResidualAdd,
            "split-of-projections" => Pitfall::SplitOfProjections,
            "transposed-weight" => Pitfall::TransposedWeight,
            "gated-hard-sigmoid" => Pitfall::GatedHardSigmoid,
            "outer-constant" => Pitfall::OuterConstant,
            "stacked-rows" => Pitfall::StackedRows,
            "softplus" => Pitfall::Softplus,
            _ => return None,
        })
    }

    /// How and why the form is bad for a target, if it is. For `any`, that is the first runtime that minds.
    pub fn harm_to(self, target: Target) -> Option<(Harm, String)> {
        let targets = if target == Target::Any { Target::ALL } else { std::slice::from_ref(&target) };
        targets.iter().filter_map(|target| target.table()).find_map(|table| {
            let &(_, harm, why) = table.pitfalls.iter().find(|(pitfall, ..)| *pitfall == self)?;
            Some((harm, format!("{} {why}", table.runtime)))
        })
    }
}
