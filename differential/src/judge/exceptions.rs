//! The cases in which a difference from ONNX Runtime is no fault. Each is counted in the summary.

use graphwright::ir::{Model, NodeId, Operator, ValueId};
use graphwright::tensor::{DType, Tensor};

use super::Subject;
use super::noise::is_among;
use super::reference::{Reference, Values};

/// What needs explaining.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Symptom<'a> {
    /// An exact pass changed bits, but no more than rounding does.
    Rounding,
    /// A subject that may round changed elements, each of them to or from NaN or an infinity.
    NotFinite,
    /// A model in double differs by no more than one in float32 may.
    SinglePrecision,
    /// An engine fails, with this message.
    Refusal(&'a str),
    Other,
}

/// A kind of node after which the reference proves nothing.
pub(super) struct Exception {
    pub name: &'static str,
    applies: fn(&Site) -> bool,
}

/// docs/differential.md gives the grounds for each.
const EXCEPTIONS: &[Exception] = &[
    Exception {
        name: "float16 steps are not rounded",
        applies: |site| site.symptom == Symptom::Rounding && site.input_type(0) == Some(DType::F16),
    },
    Exception {
        name: "a computed Reshape entry is 0",
        applies: |site| {
            site.is("Reshape")
                && site.int("allowzero") != Some(1)
                && site.is_computed(1)
                && site.holds(1, |size| size == 0.0)
        },
    },
    Exception {
        name: "NaN or an infinity enters a sum of products",
        applies: |site| site.symptom == Symptom::NotFinite && site.is(PRODUCTS) && site.meets(|x| !x.is_finite()),
    },
    Exception { name: "NaN is ranked", applies: |site| site.is(RANKINGS) && site.meets(f64::is_nan) },
    Exception {
        name: "double is computed with float32 constants or steps",
        applies: |site| site.symptom == Symptom::SinglePrecision && site.is(PARTLY_SINGLE),
    },
    Exception {
        name: "a Loop without iterations has scan outputs",
        applies: |site| site.is("Loop") && site.outputs().any(|output| output.shape().first() == Some(&0)),
    },
    Exception {
        name: "fused attention refuses empty operands",
        applies: |site| {
            matches!(site.symptom, Symptom::Refusal(message) if message.contains("Attention"))
                && site.is("MatMul")
                && (0..2).filter_map(|slot| site.input(slot)).any(Tensor::is_empty)
        },
    },
];

const PRODUCTS: &str = "Conv ConvTranspose FusedConv MatMul FusedMatMul Gemm FusedGemm Einsum Resize Upsample";
const PARTLY_SINGLE: &str = "Gelu GroupNormalization LayerNormalization RMSNormalization LogSoftmax";
const RANKINGS: &str = "MaxPool GlobalMaxPool ReduceMax ReduceMin ArgMax ArgMin TopK Hardmax";

/// A node of the original, in one run.
struct Site<'a> {
    reference: &'a Reference,
    model: &'a Model,
    values: &'a Values,
    node: NodeId,
    subject: &'a Subject,
    symptom: Symptom<'a>,
}

/// An exception that applies to a node on which `value` depends, or to any node if no value is given.
pub(super) fn find(
    reference: &Reference,
    subject: &Subject,
    feed: usize,
    value: Option<ValueId>,
    symptom: Symptom,
) -> Option<&'static Exception> {
    let (model, values) = (&reference.sample.model, &reference.values()[feed]);
    let nodes = value.map_or_else(|| model.all_nodes(), |value| ancestors(model, value));
    let site = |node| Site { reference, model, values, node, subject, symptom };
    EXCEPTIONS.iter().find(|exception| nodes.iter().any(|&node| (exception.applies)(&site(node))))
}

/// The nodes that have a part in a value, with the bodies of their subgraphs and functions.
fn ancestors(model: &Model, value: ValueId) -> Vec<NodeId> {
    let mut found: Vec<NodeId> = model[value].producer().into_iter().collect();
    let mut next = 0;
    while let Some(&node) = found.get(next) {
        let op = model[node].op();
        let bodies = op.attributes.graphs().chain(model.function(op).map(|function| function.body));
        let producers = model.dependencies(node).filter_map(|input| model[input].producer());
        for other in producers.chain(bodies.flat_map(|body| model.nodes(body))) {
            if !found.contains(&other) {
                found.push(other);
            }
        }
        next += 1;
    }
    found
}

impl Site<'_> {
    fn op(&self) -> &Operator {
        self.model[self.node].op()
    }

    fn is(&self, names: &str) -> bool {
        is_among(self.op(), names)
    }

    fn int(&self, name: &str) -> Option<i64> {
        self.op().attributes.int(name).ok().flatten()
    }

    fn input(&self, slot: usize) -> Option<&Tensor> {
        let value = self.model[self.node].input(slot)?;
        self.values.get(&value).or_else(|| self.reference.facts.get(value).constant())
    }

    fn outputs(&self) -> impl Iterator<Item = &Tensor> {
        self.model[self.node].outputs().iter().flatten().filter_map(|value| self.values.get(value))
    }

    fn input_type(&self, slot: usize) -> Option<DType> {
        self.reference.facts.get(self.model[self.node].input(slot)?).dtype
    }

    fn is_computed(&self, slot: usize) -> bool {
        self.model[self.node].input(slot).is_some_and(|value| self.reference.facts.get(value).constant().is_none())
    }

    /// Whether any input has such an element. Values inside a body cannot be seen, so there any value may.
    fn meets(&self, test: impl Fn(f64) -> bool + Copy) -> bool {
        if self.model[self.node].graph() == self.model.main() {
            return (0..self.model[self.node].inputs().len()).any(|slot| self.holds(slot, test));
        }
        self.values.values().filter_map(|tensor| tensor.to_f64s().ok()).flatten().any(test)
    }

    /// Whether an input has such an element.
    fn holds(&self, slot: usize, test: impl Fn(f64) -> bool) -> bool {
        self.input(slot).and_then(|tensor| tensor.to_f64s().ok()).is_some_and(|all| all.into_iter().any(test))
    }
}
