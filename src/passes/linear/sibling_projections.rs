//! ```text
//! q = Add(MatMul(x, wq), bq)
//! k = MatMul(x, wk)            =>   q, k, v = Split(Add(MatMul(x, [wq wk wv]), [bq 0 bv]))
//! v = Add(MatMul(x, wv), bv)
//! ```
//!
//! Each output channel of a MatMul, Gemm or Conv depends on its own weights only, so projections of one
//! input can be computed side by side and cut apart afterwards.
//!
//! That saves launches on a GPU. On a CPU the Split is a copy that costs more than it saves, so the target decides.
//!
//! It must save nodes in any case. A projection that elementwise arithmetic reads stays as it is,
//! because runtimes fuse the two. So does a 2-D Conv, whose blocked layout a Split would break. Large
//! weights gain nothing, and would have to be copied in memory. ONNX's Attention in float16 measures slower
//! behind a Split, on ONNX Runtime's CPU provider.

use super::own_weights;
use crate::ops::{Class, Conv, Gemm, concatenate};
use crate::rewrite::{Answer, Match, Miss, Node, OrMiss, Pass, Rule, Value, matching, require};
use crate::target::Pitfall;
use crate::tensor::{DType, Tensor};

pub const PASS: Pass = Pass::rounding(
    "sibling-projections",
    "Merges MatMuls, Gemms or Convs of one input into one and a Split",
    &[Rule::on(&["MatMul", "Gemm", "Conv"], merge)],
);

const MAX_MERGED_BYTES: usize = 32 << 20;

/// A value with more readers is not searched for siblings, which would take quadratic time.
const MAX_READERS: usize = 64;

struct Projection<'a> {
    node: Node<'a>,
    /// The Add that gives a MatMul its bias.
    add: Option<Node<'a>>,
    weights: &'a Tensor,
    /// The axis of the weights that counts output channels.
    axis: usize,
    bias: Option<&'a Tensor>,
    result: Value<'a>,
}

fn merge(root: Node) -> Answer {
    let siblings = siblings_of(root)?;
    check_gain(&siblings)?;
    let (x, first) = (root.input(0)?, &siblings[0]);

    let mut patch = root.patch();
    let weights: Vec<&Tensor> = siblings.iter().map(|sibling| sibling.weights).collect();
    let mut inputs = vec![x.id, patch.constant(concatenate(&weights, first.axis)?)];
    let bias = joined_bias(&siblings)?.map(|bias| patch.constant(bias));
    inputs.extend(bias.filter(|_| !root.is("MatMul")));
    let mut merged = patch.node(root.op().clone(), inputs);
    if let Some(bias) = bias.filter(|_| root.is("MatMul")) {
        merged = patch.node("Add", [merged, bias]);
    }
    let axis = if root.is("Conv") { 1 } else { root.output()?.rank()? as i64 - 1 };
    let sizes: Vec<i64> = siblings.iter().map(|sibling| sibling.width() as i64).collect();
    for (sibling, part) in siblings.iter().zip(patch.split(merged, axis, sizes)) {
        patch.absorb([sibling.node]).absorb(sibling.add).replace(sibling.result, part);
    }
    Ok(patch)
}

/// The projections of one input that can be merged with `root`, itself included.
fn siblings_of(root: Node) -> Match<Vec<Projection>> {
    let x = root.input(0)?;
    matching!(x.readers().nth(1).is_some() && x.readers().nth(MAX_READERS).is_none());
    let own = Projection::of(root).ok().or_miss()?;
    let readers = x.readers().filter(|reader| reader.optional(0) == Some(x) && reader.shares_graph(root));
    let mut siblings: Vec<Projection> =
        readers.filter_map(|reader| Projection::of(reader).ok()).filter(|other| other.is_like(&own)).collect();
    matching!(siblings.len() > 1);
    require!(!own.feeds_arithmetic(), "a runtime can fuse {root} with what reads it");
    siblings.retain(|sibling| !sibling.feeds_arithmetic());
    siblings.sort_by_key(|sibling| sibling.node.id);
    Ok(siblings)
}

/// Declines unless merging saves nodes and costs no time.
fn check_gain(siblings: &[Projection]) -> Match<()> {
    let adds = siblings.iter().filter(|sibling| sibling.add.is_some()).count();
    require!(siblings.len() + adds > 2 + adds.min(1), "one product and a Split would be no fewer nodes");
    require!(siblings[0].weights.rank() != 4, "a Split would break the blocked layout that runtimes give a 2-D Conv");
    let is_slower = siblings.iter().any(Projection::feeds_half_attention);
    require!(!is_slower, "ONNX Runtime is slower with a Split before a float16 Attention");
    let bytes: usize = siblings.iter().map(|sibling| sibling.weights.byte_len()).sum();
    require!(bytes <= MAX_MERGED_BYTES, "the weights are too large to gain from merging");
    siblings[0].node.settings().avoid(Pitfall::SplitOfProjections)
}

impl<'a> Projection<'a> {
    fn of(node: Node<'a>) -> Match<Projection<'a>> {
        let (rank, axis) = match node.entry().or_miss()?.name {
            "MatMul" => (2, 1),
            "Gemm" => (2, usize::from(!Gemm::of(&node.call()?)?.trans_b)),
            "Conv" => {
                let view = Conv::of(&node.call()?)?;
                matching!(view.group == 1);
                (2 + view.window.kernel.len(), 0)
            }
            _ => return Err(Miss::NoMatch),
        };
        let (weights, mut result) = (own_weights(node.input(1)?, node)?, node.output()?);
        matching!(weights.rank() == rank && weights.dtype().is_float() && !weights.is_empty());
        let per_channel =
            |bias: Value<'a>| bias.fact().constant().filter(|bias| bias.shape() == [weights.shape()[axis]]);

        let (mut add, mut bias) = (None, node.optional(2).map(|bias| per_channel(bias).or_miss()).transpose()?);
        if let Some(reader) = result.sole_reader().filter(|reader| node.is("MatMul") && reader.is("Add"))
            && let Some(addend) = per_channel(reader.other(result)?)
        {
            (add, bias, result) = (Some(reader), Some(addend), reader.output()?);
        }
        Ok(Projection { node, add, weights, axis, bias, result })
    }

    fn width(&self) -> usize {
        self.weights.shape()[self.axis]
    }

    fn is_like(&self, other: &Projection) -> bool {
        let mut sizes = self.weights.shape().iter().zip(other.weights.shape()).enumerate();
        self.node.op().op_type == other.node.op().op_type
            && self.node.op().attributes == other.node.op().attributes
            && self.weights.rank() == other.weights.rank()
            && self.weights.dtype() == other.weights.dtype()
            && sizes.all(|(axis, (a, b))| axis == self.axis || a == b)
    }

    fn feeds_arithmetic(&self) -> bool {
        self.result.readers().any(|reader| matches!(reader.class(), Class::Unary | Class::Broadcasting))
    }

    fn feeds_half_attention(&self) -> bool {
        self.weights.dtype() == DType::F16 && self.result.readers().any(|reader| reader.is("Attention"))
    }
}

/// The biases side by side, with zeros for the siblings that have none.
fn joined_bias(siblings: &[Projection]) -> Match<Option<Tensor>> {
    let Some(dtype) = siblings.iter().find_map(|sibling| sibling.bias).map(Tensor::dtype) else { return Ok(None) };
    let mut values = Vec::new();
    for sibling in siblings {
        values.extend(sibling.bias.map_or(Ok(vec![0.0; sibling.width()]), Tensor::to_f64s)?);
    }
    Ok(Some(Tensor::from_f64s(dtype, &[values.len()], &values)?))
}
