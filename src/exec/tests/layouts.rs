//! Views, and the kernels that must read any of them.

use proptest::prelude::*;
use rand::Rng;

use super::*;

/// Mostly small sizes, with some around the vector widths.
fn shapes() -> impl Strategy<Value = Vec<usize>> {
    let size = prop_oneof![4 => 1..5usize, 2 => prop::sample::select(vec![7, 8, 15, 16, 17, 33, 67])];
    prop::collection::vec(size, 1..5).prop_filter("too large", |shape| shape.iter().product::<usize>() < 40_000)
}

/// Writes a graph that applies randomly chosen operators, one after the other.
struct Chain {
    inputs: Vec<String>,
    nodes: Vec<String>,
    /// The value at the end of the chain.
    last: String,
    shape: Vec<usize>,
    generator: Pcg32,
}

impl Chain {
    fn input(&mut self, dtype: &str, shape: &[usize]) -> String {
        let name = format!("{}{}", ["x", "w"][self.pick(2)], self.inputs.len());
        self.inputs.push(format!("{dtype}[{}] {name}", list(shape)));
        name
    }

    fn pick(&mut self, below: usize) -> usize {
        self.generator.random_range(0..below)
    }

    fn node(&mut self, expression: String) -> String {
        let name = format!("t{}", self.nodes.len());
        self.nodes.push(format!("{name} = {expression}"));
        name
    }

    fn ints(&mut self, numbers: &[impl ToString]) -> String {
        self.node(format!("Constant <value_ints = [{}]> ()", list(numbers)))
    }

    /// A shape that broadcasts to the current one.
    fn smaller_shape(&mut self) -> Vec<usize> {
        let kept = self.shape[self.generator.random_range(0..self.shape.len())..].to_vec();
        kept.into_iter().map(|size| [size, size, 1][self.pick(3)]).collect()
    }

    fn extend(&mut self) {
        let (x, rank) = (self.last.clone(), self.shape.len());
        let axis = self.pick(rank);
        let size = self.shape[axis];
        let expression = match self.pick(15) {
            0..3 => {
                let mut perm: Vec<_> = (0..rank).collect();
                rand::seq::SliceRandom::shuffle(&mut perm[..], &mut self.generator);
                self.shape = perm.iter().map(|&axis| self.shape[axis]).collect();
                format!("Transpose <perm = [{}]> ({x})", list(&perm))
            }
            3 => {
                let (start, step) = (self.pick(size), 1 + self.pick(3));
                self.shape[axis] = (size - start).div_ceil(step);
                let [starts, ends, axes, steps] = [start, size + 5, axis, step].map(|number| self.ints(&[number]));
                format!("Slice ({x}, {starts}, {ends}, {axes}, {steps})")
            }
            4 => {
                if axis > 0 {
                    self.shape[axis - 1] *= self.shape.remove(axis);
                } else if size.is_multiple_of(2) {
                    self.shape.splice(..1, [size / 2, 2]);
                }
                format!("Reshape ({x}, {})", self.ints(&self.shape.clone()))
            }
            5 => {
                self.shape[axis] = if size == 1 { 3 } else { size };
                format!("Expand ({x}, {})", self.ints(&self.shape.clone()))
            }
            6 => {
                self.shape[axis] = self.pick(3);
                let other = self.input("float", &self.shape.clone());
                self.shape[axis] += 2 * size;
                format!("Concat <axis = {axis}> ({x}, {other}, {x})")
            }
            7 | 8 => {
                let (shape, op) = (self.smaller_shape(), ["Add", "Sub", "Mul"][self.pick(3)]);
                let other = self.input("float", &shape);
                if self.pick(2) == 0 { format!("{op} ({x}, {other})") } else { format!("{op} ({other}, {x})") }
            }
            9 => format!("{} ({x})", ["Relu", "Tanh", "Neg"][self.pick(3)]),
            10 => {
                let axes: Vec<_> = (0..rank).filter(|&other| other == axis || self.pick(3) == 0).collect();
                let keep_dims = axes.len() == rank || self.pick(2) == 0;
                let reduced = |(axis, &size)| if axes.contains(&axis) { keep_dims.then_some(1) } else { Some(size) };
                self.shape = self.shape.iter().enumerate().filter_map(reduced).collect();
                let op = ["Sum", "Mean", "Max", "Min"][self.pick(4)];
                format!("Reduce{op} <keepdims = {}> ({x}, {})", u8::from(keep_dims), self.ints(&axes))
            }
            11 => format!("{} <axis = {axis}> ({x})", ["Softmax", "LogSoftmax"][self.pick(2)]),
            12 => {
                let (shape, other_shape) = (self.smaller_shape(), self.smaller_shape());
                format!("Where ({}, {x}, {})", self.input("bool", &shape), self.input("float", &other_shape))
            }
            13 => {
                let indices: Vec<_> = (0..1 + self.pick(3)).map(|_| self.pick(2 * size) as i64 - size as i64).collect();
                self.shape[axis] = indices.len();
                format!("Gather <axis = {axis}> ({x}, {})", self.ints(&indices))
            }
            _ => {
                let pads: Vec<_> = (0..2 * rank).map(|_| self.pick(5) / 3).collect();
                self.shape.iter_mut().enumerate().for_each(|(axis, size)| *size += pads[axis] + pads[rank + axis]);
                format!("Pad ({x}, {})", self.ints(&pads))
            }
        };
        self.last = self.node(expression);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_chain_of_views_and_kernels_matches_the_evaluator(shape in shapes(), len in 1..7usize, seed: u64) {
        let (inputs, generator) = (vec![format!("float[{}] x", list(&shape))], Pcg32::seed_from_u64(seed));
        let mut chain = Chain { inputs, nodes: Vec::new(), last: "x".into(), shape, generator };
        let mut outputs = Vec::new();
        for position in 1..=len {
            chain.extend();
            if position == len || chain.pick(4) == 0 {
                outputs.push(format!("float[{}] {}", list(&chain.shape), chain.last));
            }
        }
        let kernels = check(&format!("g ({}) => ({}) {{ {} }}", list(&chain.inputs), list(&outputs), chain.nodes.join("\n")));
        prop_assert!(!kernels.contains(&"evaluator"));
    }
}

#[test]
fn large_operands_are_shared_among_threads() {
    let kernels = check(
        "g (float[3,131,130] x, float[130,1] w, float[131] scale, float[131] bias, int64[500] rows) => (float[] y, float[] z) {
            t = Transpose <perm = [0,2,1]> (x)  d = Div(t, w)  s = Sigmoid(d)  n = LayerNormalization(s, scale, bias)
            y = Softmax(n)  a = Gather <axis = 1> (y, rows)  e = Erf(a)  k = Constant <value_ints = [1]> ()  z = ReduceMean(e, k) }",
    );
    assert_eq!(kernels, ["arithmetic", "copy", "layer norm", "softmax", "gather", "activation", "reduce"]);
}

#[test]
fn reshapes_and_splits_cost_nothing() {
    let kernels = check(
        "g (float[N,6] x) => (float[] y) { a, b = Split <axis = 1, num_outputs = 2> (x)  m = Mul(a, b)
            s = Shape(m)  f = Flatten <axis = 0> (m)  i = Identity(f)  y = Reshape(i, s) }",
    );
    assert_eq!(kernels, ["arithmetic"]);
}

#[test]
fn channels_last_survives_elementwise_operators_and_pooling() {
    let kernels = check(
        "g (float[2,5,6,19] x, float[19] w1, float[19] w2, float[19] w3) => (float[] y) {
            t = Transpose <perm = [0,3,1,2]> (x)  v = Exp(w3)  n = BatchNormalization(t, w1, w2, w1, v)  r = Relu(n)
            g = GlobalAveragePool(r)  m = Mul(r, g)  y = GlobalMaxPool(m) }",
    );
    assert_eq!(kernels, ["arithmetic", "arithmetic", "reduce", "arithmetic", "reduce"]);
}

#[test]
fn masks_and_other_types_have_kernels() {
    let kernels = check(
        "g (int64[4,5] i, int64[5] j, float[4,5] x) => (float[] y, int32[] k, float16[] h) {
            e = Equal(i, j)  d = Sub(i, j)  l = Less(d, j)  n = Not(l)  a = And(e, n)  f = Cast <to = 1> (a)
            three = Constant <value_float = 3.0> ()  p = Pow(x, three)  y = Add(f, p)
            t = Transpose(d)  k = Cast <to = 6> (t)  h = Cast <to = 10> (x) }",
    );
    assert!(!kernels.contains(&"evaluator"), "{kernels:?}");
}

#[test]
fn the_evaluator_covers_the_rest() {
    let kernels = check(
        "g (float[4,5] x) => (float[] y, int64[] i) { t = Transpose(x)  s = Tan(t)  k = Constant <value_ints = [2]> ()
            v, i = TopK(s, k)  y = Relu(v) }",
    );
    assert_eq!(kernels, ["copy", "evaluator", "evaluator", "activation"]);
}

#[test]
fn extremes_treat_nan_as_the_evaluator_does() {
    let x = Tensor::new(&[3, 2], vec![f32::NAN, 1.0, 1.0, f32::NAN, f32::NEG_INFINITY, f32::NEG_INFINITY]).unwrap();
    let graph = "g (float[3,2] x) => (float[] y) { k = Constant <value_ints = [1]> ()  y = ReduceMax(x, k) }";
    assert_eq!(check_with(graph, &[("x", x)]), ["reduce"]);
}
