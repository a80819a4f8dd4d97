//! Adding one node, if ONNX Runtime can run it and its result is well conditioned.

use std::collections::HashMap;
use std::fmt::Debug;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use graphwright::tensor::DType;

use super::graph::{Graph, Value};
use super::size::{Size, count};
use super::text::list;

const MAX_ELEMENTS: i64 = 4096;
const MAX_RANK: usize = 6;

/// Operators that do not round.
const EXACT: &str = "Abs Ceil CenterCropPad Clip Compress Concat Constant ConstantOfShape DepthToSpace Dropout Expand \
    EyeLike Flatten Floor Gather GatherElements GatherND GlobalMaxPool Identity Max MaxPool Min Neg OneHot Pad \
    ReduceMax ReduceMin Relu Reshape ReverseSequence Round Sign Slice SpaceToDepth Split Squeeze Tile TopK Transpose \
    Trilu Unsqueeze Where";

/// Operators that turn a rounding error in an operand into a large one.
const DISCONTINUOUS: &str = "ArgMax ArgMin Ceil DynamicQuantizeLinear Equal Floor Greater GreaterOrEqual Hardmax Less \
    LessOrEqual Mod NonZero QuantizeLinear Round Shrink Sign ThresholdedRelu TopK Unique";

/// Operators for which ONNX does not say what a NaN gives.
const NEED_NUMBERS: &str = "ArgMax ArgMin DynamicQuantizeLinear GlobalMaxPool Hardmax MaxPool QuantizeLinear ReduceMax \
    ReduceMin TopK Unique";

type Kernel = (RangeInclusive<i64>, Vec<&'static str>);

/// For each operator, the types that its data may have at a range of opsets.
static KERNELS: LazyLock<HashMap<&str, Vec<Kernel>>> = LazyLock::new(|| {
    let mut kernels: HashMap<_, Vec<_>> = HashMap::new();
    for line in include_str!("kernels.txt").lines().filter(|line| !line.starts_with('#')) {
        let words: Vec<&str> = line.split(' ').collect();
        let [first, last] = [words[1], words[2]].map(|opset| opset.parse().expect("an opset is a number"));
        kernels.entry(words[0]).or_default().push((first..=last, words[3..].to_vec()));
    }
    kernels
});

fn is_among(op: &str, names: &str) -> bool {
    names.split(' ').any(|name| name == op)
}

/// A node that still needs its outputs.
#[must_use]
pub struct Node<'a> {
    graph: &'a Graph,
    op: &'a str,
    inputs: Vec<Value>,
    attributes: Vec<String>,
    exact: bool,
    jumps: bool,
    is_sequence: bool,
    reads_tensor: bool,
    omitted: Option<usize>,
}

impl Graph {
    pub fn op<'a>(&'a self, op: &'a str, inputs: &[Value]) -> Node<'a> {
        let exact = is_among(op, EXACT) && inputs.iter().all(|input| input.exact);
        Node {
            graph: self,
            op,
            inputs: inputs.to_vec(),
            attributes: Vec::new(),
            exact,
            jumps: is_among(op, DISCONTINUOUS),
            is_sequence: false,
            reads_tensor: true,
            omitted: None,
        }
    }

    /// Whether the operator takes this type at the graph's opset. One that is not listed is left to the caller.
    pub fn runs(&self, op: &str, dtype: DType) -> bool {
        let fits = |(opsets, types): &Kernel| {
            opsets.contains(&self.opset) && dtype.name().is_some_and(|name| types.contains(&name))
        };
        KERNELS.get(op).is_none_or(|kernels| kernels.iter().any(fits))
    }
}

impl Node<'_> {
    /// Sets an attribute to a number, a string or a list of them.
    pub fn with(self, name: &str, value: impl Debug) -> Self {
        match format!("{value:?}").as_str() {
            "[]" => self.with_text(&format!("{name}: ints"), "[]"),
            text => self.with_text(name, text),
        }
    }

    pub fn with_text(mut self, name: &str, text: &str) -> Self {
        self.attributes.push(format!("{name} = {text}"));
        self
    }

    pub fn with_if(self, condition: bool, name: &str, value: impl Debug) -> Self {
        if condition { self.with(name, value) } else { self }
    }

    /// Sets an attribute, but mostly omits it if it has its default.
    pub fn unless<T: Debug + PartialEq>(self, name: &str, value: T, default: T) -> Self {
        let is_spelled = value != default || self.graph.percent(30);
        self.with_if(is_spelled, name, value)
    }

    /// As [`Node::unless`] for an attribute that came with `opset`. Before that, only its default will do.
    pub fn since<T: Debug + PartialEq>(self, opset: i64, name: &str, value: T, default: T) -> Self {
        if self.graph.opset >= opset {
            return self.unless(name, value, default);
        }
        self.graph.require(value == default);
        self
    }

    /// Sets a flag that is off by default.
    pub fn flag(self, name: &str, is_set: bool) -> Self {
        self.unless(name, i64::from(is_set), 0)
    }

    /// Gives a list of integers as an attribute, or from `opset` on as the next input.
    pub fn list(mut self, opset: i64, name: &str, values: &[i64]) -> Self {
        if self.graph.opset < opset {
            return self.with(name, values);
        }
        self.inputs.push(self.graph.ints(values));
        self
    }

    /// Overrules what the operator's name says about rounding.
    pub fn exact(self, exact: bool) -> Self {
        Node { exact, ..self }
    }

    /// Now and then leaves out an optional output ahead of others.
    pub fn may_omit(self, slot: usize) -> Self {
        Node { omitted: self.graph.percent(40).then_some(slot), ..self }
    }

    /// Lets a discontinuous operator read rounded values, where the pattern as a whole makes no jump.
    pub fn continuous(self) -> Self {
        Node { jumps: false, ..self }
    }

    /// Says that the operand is an optional, for which the list of kernels does not hold.
    pub fn of_container(self) -> Self {
        Node { reads_tensor: false, ..self }
    }

    /// Adds the node, with the type and shape of its data.
    pub fn alike(self) -> Value {
        let data = self.data();
        self.gives(&data.shape)
    }

    /// Adds the node, with the type of its data.
    pub fn gives(self, shape: &[Size]) -> Value {
        let dtype = self.data().dtype;
        self.typed(dtype, shape)
    }

    /// Adds a node that gives a sequence or an optional of its data's type. Other motifs take tensors only.
    pub fn sequence(self) -> Value {
        self.graph.hidden(|| Node { is_sequence: true, ..self }.gives(&[]))
    }

    pub fn typed(self, dtype: DType, shape: &[Size]) -> Value {
        self.outputs(&[(dtype, shape)])[0]
    }

    pub fn outputs(mut self, types: &[(DType, &[Size])]) -> Vec<Value> {
        self.check(types);
        let g = self.graph;
        let output = |(slot, &(dtype, shape)): (usize, &(DType, &[Size]))| match self.omitted == Some(slot) {
            true => Value::ABSENT,
            false => g.offer(g.local(dtype, &shape[..shape.len().min(MAX_RANK)], self.exact || !dtype.is_float())),
        };
        let outputs: Vec<Value> = types.iter().enumerate().map(output).collect();
        while self.inputs.last() == Some(&Value::ABSENT) && self.op != "Loop" && g.percent(90) {
            self.inputs.pop();
        }
        let attributes =
            if self.attributes.is_empty() { String::new() } else { format!("<{}>", list(&self.attributes)) };
        let hint = outputs.last().filter(|_| !self.is_sequence && g.percent(4)).map(|&output| g.declare(output));
        let mut state = g.state.borrow_mut();
        state.nodes += 1;
        state.scopes.iter_mut().for_each(|scope| scope.reads.extend(&self.inputs));
        let scope = state.scope();
        scope.nodes.push(format!("{} = {}{attributes}({})", list(&outputs), self.op, list(&self.inputs)));
        scope.declarations.extend(hint.filter(|_| !scope.is_function));
        outputs
    }

    fn data(&self) -> Value {
        self.inputs.get(usize::from(self.op == "Where")).copied().unwrap_or(Value::ABSENT)
    }

    fn check(&self, types: &[(DType, &[Size])]) {
        let (g, data) = (self.graph, self.data());
        g.require(data == Value::ABSENT || !self.reads_tensor || g.runs(self.op, data.dtype));
        g.require(!self.jumps || self.inputs.iter().all(|input| input.exact));
        g.require(!(g.has_specials && data.dtype.is_float() && is_among(self.op, NEED_NUMBERS)));
        for (_, shape) in types {
            let is_small = shape.len() <= MAX_RANK && count(shape).most() <= MAX_ELEMENTS;
            g.require(is_small && shape.iter().all(|size| size.least() >= 0));
        }
    }
}
