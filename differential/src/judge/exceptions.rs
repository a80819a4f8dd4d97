//! The cases in which a difference from ONNX Runtime is no fault. Each is counted in the summary.

use graphwright::check::Engine;
use graphwright::ir::{GraphId, Model, NodeId, Operator, ValueId};
use graphwright::passes;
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
    // ONNX Runtime departs from ONNX, or ONNX leaves the result open.
    exception("float16 steps are not rounded", |site| {
        site.symptom == Symptom::Rounding && site.input_type(0) == Some(DType::F16)
    }),
    exception("the last bit depends on an element's place", |site| {
        site.symptom == Symptom::Rounding && site.is(VECTORIZED) && site.runs("push-transposes hoist-over-split")
    }),
    exception("a constant factor is summed in another order", |site| {
        site.symptom == Symptom::Rounding && site.is("MatMul Gemm") && (site.runs("duplicate-weights") || site.folds(1))
    }),
    exception("double is computed with float32 steps", |site| {
        site.symptom == Symptom::SinglePrecision && site.is(PARTLY_SINGLE)
    }),
    exception("Where loses the sign of a zero", |site| {
        site.symptom == Symptom::Rounding && site.is("Where") && site.meets(|x| x == 0.0 && x.is_sign_negative())
    }),
    exception("NaN is ranked", |site| {
        let is_bound = site.is("Clip") && (site.holds(1, f64::is_nan) || site.holds(2, f64::is_nan));
        is_bound || (site.is(RANKINGS) && site.meets(f64::is_nan))
    }),
    exception("LogSoftmax on doubles hides NaN", |site| {
        site.is("LogSoftmax") && site.input_type(0) == Some(DType::F64) && site.meets(|x| !x.is_finite())
    }),
    exception("BatchNormalization is training", |site| {
        site.is("BatchNormalization") && site.int("training_mode") == Some(1) && site.subject.engine() == Engine::Ort
    }),
    exception("the branches of an If differ in shape before opset 11", |site| {
        let shapes = |branch: GraphId| {
            site.model[branch].outputs().iter().map(|port| &site.reference.facts.get(port.value()).shape)
        };
        let branches: Vec<Vec<_>> = site.op().attributes.graphs().map(|branch| shapes(branch).collect()).collect();
        let is_refused = site.is_refused_with("Op (If)");
        is_refused && site.is("If") && site.model.opset() < 11 && branches.first() != branches.last()
    }),
    exception("NaN or an infinity is quantized", |site| site.is(QUANTIZERS) && site.meets(|x| !x.is_finite())),
    exception("TopK is not sorted", |site| site.is("TopK") && site.int("sorted") == Some(0)),
    exception("Dropout is training", |site| site.is("Dropout") && site.holds(2, |training| training != 0.0)),
    exception("Squeeze has unsorted axes before opset 11", |site| {
        let axes = site.op().attributes.ints("axes").ok().flatten();
        site.is("Squeeze") && site.model.opset() < 11 && axes.is_some_and(|axes| !axes.is_sorted())
    }),
    exception("a Loop without iterations has scan outputs", |site| {
        site.is("Loop") && site.outputs().any(|output| output.shape().first() == Some(&0))
    }),
    exception("a scale or bias of GroupNormalization has the wrong shape", |site| {
        let channels = site.input(0).and_then(|x| x.shape().get(1).copied());
        let length =
            if site.model.opset() < 21 { site.int("num_groups").map(|groups| groups as usize) } else { channels };
        let fits = |slot| site.input(slot).is_none_or(|vector| vector.shape() == length.as_slice());
        site.is("GroupNormalization") && !(fits(1) && fits(2))
    }),
    exception("a shape is not a vector", |site| {
        site.is("Expand") && site.input(1).is_some_and(|shape| shape.rank() != 1)
    }),
    // Rewrites that hold in real arithmetic.
    exception("NaN or an infinity enters a sum of products", |site| {
        site.symptom == Symptom::NotFinite && site.is(PRODUCTS) && site.meets(|x| !x.is_finite())
    }),
    exception("a spelled-out Softmax leaves the range of its type", |site| {
        let overflows = site.is("Exp") && site.yields(f64::is_infinite);
        let underflows = site.is("Softmax") && site.yields(|x| x < f32::MIN_POSITIVE.into());
        site.runs("softmax") && (overflows || (underflows && site.symptom == Symptom::NotFinite))
    }),
    exception("a spelled-out Sigmoid is close to 0", |site| {
        site.runs("swish quick-gelu") && site.is("Exp") && site.holds(0, |x| x > 7.0)
    }),
    // Stated limits of graphwright.
    exception("a Reshape of an empty tensor", |site| {
        let is_assumed = if site.int("allowzero") == Some(1) { site.converts() } else { site.is_computed(1) };
        site.is("Reshape") && is_assumed && site.reads_empty()
    }),
    exception("fused attention or rotation refuses empty operands", |site| {
        (site.is_refused_by("Attention") || site.is_refused_by("RotaryEmbedding")) && site.reads_empty()
    }),
    exception("fused attention or rotation cannot regroup empty operands", |site| {
        let fuses = site.runs("attention standard-attention rotary-embedding standard-rotary-embedding");
        let has_empty_operand = (0..2).filter_map(|slot| site.input(slot)).any(Tensor::is_empty);
        fuses
            && site.is("Softmax Concat")
            && has_empty_operand
            && (site.is_refused_by("Reshape") || site.is_refused_with("Reshape `"))
    }),
    exception("adding 0 keeps the sign of a zero divisor", |site| {
        let is_zero = |x: f64| x == 0.0;
        let divides_by_zero =
            (site.is("Div") && site.holds(1, is_zero)) || (site.is("Reciprocal") && site.holds(0, is_zero));
        site.symptom != Symptom::Rounding && site.runs("add-zero") && divides_by_zero
    }),
    exception("EmbedLayerNormalization refuses a negative id", |site| {
        site.is_refused_by("EmbedLayerNormalization") && site.is("Gather") && site.holds(1, |id| id < 0.0)
    }),
];

const VECTORIZED: &str = "Cos Elu Erf Exp Gelu Log Mish Pow Selu Sigmoid Sin Softplus Swish Tanh";
const PARTLY_SINGLE: &str =
    "Attention Gelu GridSample GroupNormalization LayerNormalization RMSNormalization RoiAlign Shrink";
const QUANTIZERS: &str = "DynamicQuantizeLinear DynamicQuantizeMatMul";
const RANKINGS: &str = "ArgMax ArgMin GlobalMaxPool Hardmax MaxPool ReduceMax ReduceMin Sign TopK";
const PRODUCTS: &str = "Attention BatchNormalization Conv ConvTranspose Einsum FusedConv FusedGemm FusedMatMul Gemm GRU InstanceNormalization LRN LSTM MatMul \
    MultiHeadAttention Resize RNN Upsample";

const fn exception(name: &'static str, applies: fn(&Site) -> bool) -> Exception {
    Exception { name, applies }
}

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

    /// Whether the subject runs one of these passes.
    fn runs(&self, passes: &str) -> bool {
        let options = self.subject.options();
        passes.split(' ').any(|name| passes::find(name).is_ok_and(|pass| options.selects(pass)))
    }

    fn converts(&self) -> bool {
        matches!(self.subject, Subject::Opset(_))
    }

    fn is_refused_by(&self, operator: &str) -> bool {
        self.is_refused_with(&format!("{operator} node"))
    }

    fn is_refused_with(&self, words: &str) -> bool {
        matches!(self.symptom, Symptom::Refusal(message) if message.contains(words))
    }

    /// Whether an output has such an element.
    fn yields(&self, test: impl Fn(f64) -> bool) -> bool {
        self.outputs().filter_map(|tensor| tensor.to_f64s().ok()).flatten().any(test)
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

    /// Whether an input is computed from constants only, so that a pass may store it.
    fn folds(&self, slot: usize) -> bool {
        let steps = self.model[self.node].input(slot).map(|value| ancestors(self.model, value)).unwrap_or_default();
        let mut read = steps.iter().flat_map(|&step| self.model.dependencies(step)).map(|value| &self.model[value]);
        !steps.is_empty() && read.all(|value| value.producer().is_some() || value.initializer().is_some())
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

    /// Whether the first input is empty; inside a body, whether any value is.
    fn reads_empty(&self) -> bool {
        self.input(0).map_or_else(|| self.values.values().any(Tensor::is_empty), Tensor::is_empty)
    }

    /// Whether an input has such an element.
    fn holds(&self, slot: usize, test: impl Fn(f64) -> bool) -> bool {
        self.input(slot).and_then(|tensor| tensor.to_f64s().ok()).is_some_and(|all| all.into_iter().any(test))
    }
}
