//! Working out which values an input may take, from the nodes that read it.

use rustc_hash::FxHashSet;

use crate::dim::Dim;
use crate::infer::Facts;
use crate::ir::{Model, NodeId, Use, ValueId};
use crate::tensor::DType;

/// What a graph does with a tensor, as far as that restricts its values.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Role {
    /// Any value will do.
    Free,
    /// Positions along axes of these sizes, less an offset that the graph adds. Sizes that are unknown are left out.
    Index(Vec<Dim>),
    /// One for a real position and zero for padding.
    Mask,
    /// How many positions of each row are real, out of this many if that is known.
    Length(Option<Dim>),
    /// The target of a Reshape.
    Target,
    /// Axes, which must differ from each other.
    Axes,
    /// Sizes, counts, or amounts of padding.
    Count,
    /// A divisor, a variance, a scale, or the operand of a root or logarithm.
    Positive,
    /// A probability, or the operand of an inverse trigonometric function.
    Fraction,
}

/// Follows a value through the nodes that only move or convert its elements, to those that interpret them.
pub(super) fn role_of(model: &Model, facts: &Facts, source: ValueId) -> Role {
    let is_integer = facts.get(source).dtype.is_some_and(DType::is_integer);
    let (mut role, mut limits) = (None, None::<Vec<Dim>>);
    let mut seen = FxHashSet::default();
    let mut pending = vec![(source, 0)];
    while let Some((value, offset)) = pending.pop() {
        for &reader in model[value].uses() {
            let Use::Node(node, slot) = reader else { continue };
            let reader = Reader { model, facts, node, slot: slot as usize };
            if let Some(sizes) = reader.indexed_sizes() {
                limits.get_or_insert_default().extend(sizes.into_iter().map(|size| size - Dim::from(offset)));
            }
            role = role.or_else(|| reader.role(is_integer));
            if let Some(shift) = reader.carried(is_integer) {
                let outputs = model[node].outputs().iter().flatten().filter(|&&output| seen.insert(output));
                pending.extend(outputs.map(|&output| (output, offset + shift)));
            }
        }
    }
    let name = model[source].name.to_ascii_lowercase();
    let rank = facts.get(source).rank().unwrap_or(0);
    match (limits, role) {
        _ if name.contains("mask") && rank > 0 => Role::Mask,
        (Some(limits), _) => Role::Index(limits),
        (None, Some(role)) => role,
        _ if is_integer && rank <= 1 && name.contains("len") => Role::Length(None),
        _ => Role::Free,
    }
}

/// The constants that a graph compares an integer input with, such as a sampling rate or the id of padding.
pub(super) fn landmarks(model: &Model, facts: &Facts, source: ValueId) -> Vec<f64> {
    let (mut found, mut seen) = (Vec::new(), FxHashSet::default());
    let mut pending = Vec::from_iter(facts.get(source).dtype.filter(|dtype| dtype.is_integer()).map(|_| source));
    while let Some(value) = pending.pop() {
        for &reader in model[value].uses() {
            let Use::Node(node, slot) = reader else { continue };
            let reader = Reader { model, facts, node, slot: slot as usize };
            if let ("Equal" | "Less" | "LessOrEqual" | "Greater" | "GreaterOrEqual", slot @ (0 | 1)) = reader.site() {
                found.extend(reader.number(1 - slot).filter(|number| number.abs() < 1e6 && !found.contains(number)));
            } else if reader.carried(true) == Some(0) {
                pending.extend(model[node].outputs().iter().flatten().filter(|&&output| seen.insert(output)));
            }
        }
        if found.len() >= 4 {
            break;
        }
    }
    found
}

/// One input slot of a node.
struct Reader<'a> {
    model: &'a Model,
    facts: &'a Facts,
    node: NodeId,
    slot: usize,
}

impl Reader<'_> {
    fn site(&self) -> (&str, usize) {
        (&self.model[self.node].op().op_type, self.slot)
    }

    fn attribute(&self, name: &str) -> Option<i64> {
        self.model[self.node].op().attributes.int(name).ok().flatten()
    }

    /// The size of an axis of one of the node's inputs.
    fn size(&self, slot: usize, axis: i64) -> Option<Dim> {
        let shape = self.facts.get(self.model[self.node].input(slot)?).shape.as_ref()?;
        shape.get(usize::try_from(if axis < 0 { axis + shape.len() as i64 } else { axis }).ok()?).cloned()
    }

    /// The content of one of the node's inputs, if that is a single known number.
    fn number(&self, slot: usize) -> Option<f64> {
        let constant = self.facts.get(self.model[self.node].input(slot)?).constant()?;
        (constant.len() == 1).then(|| constant.to_f64s().ok()?.pop())?
    }

    /// If the node's outputs hold this operand's elements, the amount that it adds to them.
    fn carried(&self, is_integer: bool) -> Option<i64> {
        match self.site() {
            ("Identity" | "Cast" | "CastLike" | "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze" | "Transpose", 0)
            | ("Expand" | "Tile" | "Slice" | "Split" | "Gather" | "GatherElements" | "GatherND" | "Pad", 0)
            | ("Concat", _)
            | ("Where", 1 | 2) => Some(0),
            ("Add", slot @ (0 | 1)) if is_integer => {
                Some(self.number(1 - slot).map_or(0, |n| n.clamp(0.0, 1e9) as i64))
            }
            ("Add", slot @ (0 | 1)) => self.number(1 - slot).map(|_| 0),
            _ => None,
        }
    }

    /// If this operand holds indices, the known sizes of the axes that they run along.
    fn indexed_sizes(&self) -> Option<Vec<Dim>> {
        let size = match self.site() {
            ("Gather" | "GatherElements" | "Scatter" | "ScatterElements", 1) => {
                self.size(0, self.attribute("axis").unwrap_or(0))
            }
            ("GatherBlockQuantized", 1) => self.size(0, self.attribute("gather_axis").unwrap_or(0)),
            ("GatherND" | "ScatterND", 1) => {
                let first = self.attribute("batch_dims").unwrap_or(0);
                let depth = self.size(1, -1).and_then(|depth| depth.as_int()).unwrap_or(1).min(8);
                return Some((0..depth).filter_map(|axis| self.size(0, first.saturating_add(axis))).collect());
            }
            ("OneHot", 0) => self.number(1).map(|depth| Dim::from(depth as i64)),
            ("EmbedLayerNormalization", 0) => self.size(2, 0),
            ("EmbedLayerNormalization", 1) => self.size(4, 0),
            ("EmbedLayerNormalization", 8) => self.size(3, 0),
            ("NegativeLogLikelihoodLoss" | "SoftmaxCrossEntropyLoss", 1) => self.size(0, 1),
            _ => return None,
        };
        Some(size.into_iter().collect())
    }

    fn role(&self, is_integer: bool) -> Option<Role> {
        Some(match self.site() {
            ("Cast", 0) if is_integer && self.attribute("to") == Some(DType::Bool.code().into()) => Role::Mask,
            ("Sub", 1) if is_integer && self.number(0) == Some(1.0) => Role::Mask,
            ("Attention", 3) | ("MultiHeadAttention", 4) | ("EmbedLayerNormalization", 7) if is_integer => Role::Mask,
            ("RNN" | "GRU" | "LSTM", 4) => Role::Length(self.size(0, self.attribute("layout").unwrap_or(0))),
            ("ReverseSequence", 1) => Role::Length(self.size(0, self.attribute("time_axis").unwrap_or(0))),
            ("Less" | "LessOrEqual" | "Greater" | "GreaterOrEqual", slot @ (0 | 1)) if self.is_range(1 - slot) => {
                Role::Length(None)
            }
            ("Reshape", 1) => Role::Target,
            ("Squeeze" | "Unsqueeze" | "CumSum", 1) | ("Slice" | "Pad", 3) => Role::Axes,
            (op_type, 1) if op_type.starts_with("Reduce") => Role::Axes,
            ("Expand" | "Tile" | "TopK" | "Pad", 1) | ("ConstantOfShape" | "Loop", 0) | ("Resize", 3) => Role::Count,
            ("Range", 1 | 2) | ("Slice", 2 | 4) | ("BitShift", 1) => Role::Count,
            ("Div" | "Mod", 1) | ("Sqrt" | "Log" | "Reciprocal", 0) | ("BatchNormalization", 4) => Role::Positive,
            ("Pow", 0) if self.number(1).is_none_or(|exponent| exponent < 0.0 || exponent.fract() != 0.0) => {
                Role::Positive
            }
            ("QuantizeLinear" | "DequantizeLinear", 1) | ("Resize", 2) => Role::Positive,
            ("Asin" | "Acos" | "Atanh" | "Bernoulli", 0) | ("Dropout", 1) => Role::Fraction,
            _ => return None,
        })
    }

    /// Whether an input of the node counts 0, 1, 2 and so on.
    fn is_range(&self, slot: usize) -> bool {
        let producer = |node: NodeId, slot| self.model[self.model[node].input(slot)?].producer();
        let mut chain = std::iter::successors(producer(self.node, slot), |&node| producer(node, 0));
        let reshapes = ["Unsqueeze", "Reshape", "Expand", "Cast"];
        let source = chain.find(|&node| !reshapes.iter().any(|name| self.model[node].op().is(name)));
        source.is_some_and(|node| self.model[node].op().is("Range"))
    }
}
