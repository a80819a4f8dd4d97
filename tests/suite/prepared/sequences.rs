//! Sequences and optionals.

use graphwright::check::{self, Engine, InputOptions};

use super::{assert_agrees, run};
use crate::support::{assert_contains, model};

const CONSTANTS: &str = "<int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64 last = {-1}, int64[3] parts = {1, 0, 4}, bool go = {1}>";

fn with(outputs: &str, body: &str) -> graphwright::ir::Model {
    model(&format!("g (float[N,5] x, bool flag) => ({outputs}) {CONSTANTS} {{ {body} }}"))
}

#[test]
fn sequences_are_built_changed_and_joined() {
    for (outputs, body) in [
        ("seq(float[]) y", "y = SplitToSequence <keepdims = 0> (x)"),
        ("seq(float[]) y", "y = SplitToSequence <axis = -1> (x, two)"),
        ("int64[] y", "s = SplitToSequence <keepdims = 0> (x, one)  i = SequenceAt(s, zero)  y = Shape(i)"),
        ("seq(float[]) y", "y = SplitToSequence <axis = 1> (x, parts)"),
        ("seq(float[]) y", "e = SequenceEmpty()  y = Identity(e)"),
        (
            "seq(float[]) y",
            "n = Neg(x)  s = SequenceConstruct(x, x)  t = SequenceInsert(s, n, last)  y = SequenceErase(t, zero)",
        ),
        (
            "float[] y, int64 n",
            "s = SplitToSequence(x)  t = SequenceErase(s)  n = SequenceLength(t)  i = SequenceAt(s, last)  y = Relu(i)",
        ),
        ("float[] y", "r = Relu(x)  s = SequenceConstruct(x, r)  y = ConcatFromSequence <axis = -1, new_axis = 1> (s)"),
        (
            "float[] y",
            "s = SplitToSequence <axis = 1> (x, two)  t = SequenceInsert(s, x)  y = ConcatFromSequence <axis = 1> (t)",
        ),
        (
            "float[] y, bool has",
            "o = Optional(x)  y = OptionalGetElement(o)  e = Optional <type = float[2]> ()  has = OptionalHasElement(e)",
        ),
    ] {
        assert_agrees(&with(outputs, body));
    }
}

#[test]
fn sequences_pass_into_and_out_of_bodies() {
    let branches = "s = SplitToSequence(x)
        y = If(flag) <then_branch = t () => (seq(float[]) a) { a = SequenceInsert(s, x) },
                      else_branch = e () => (seq(float[]) b) { b = SequenceErase(s) }>";
    // Each item must outlive the buffer of the iteration that computed it.
    let carried = "rows = SplitToSequence(x)  n = SequenceLength(rows)  none = SequenceEmpty()
        y = Loop(n, go, none) <body = b (int64 i, bool on, seq(float[]) old) => (bool again, seq(float[]) new) {
            again = Identity(on)  row = SequenceAt(rows, i)  squares = Mul(row, row)  new = SequenceInsert(old, squares)
        }>";
    let mapped = "s = SplitToSequence <axis = 1> (x, two)  column = ReduceSum <keepdims = 0> (x)
        y, sizes = SequenceMap(s, s, column) <body = b (float[] p, float[] q, float r) => (float[] sum, int64[2] size) {
            product = Mul(p, q)  sum = Add(product, r)  size = Shape(q)
        }>";
    for (outputs, body) in
        [("seq(float[]) y", branches), ("seq(float[]) y", carried), ("seq(float[]) y, seq(int64[2]) sizes", mapped)]
    {
        assert_agrees(&with(outputs, body));
    }
}

#[test]
fn a_misused_sequence_is_an_error() {
    for (body, cause) in [
        ("s = SequenceConstruct(x)  y = SequenceAt(s, one)", "index 1 is outside size 1"),
        ("s = SequenceEmpty()  y = ConcatFromSequence <axis = 0> (s)", "the sequence is empty"),
        ("s = SequenceConstruct(x)  y = SequenceInsert(s, flag)", "float and bool must be equal"),
        ("s = SequenceConstruct(x)  y = SequenceInsert(s, s)", "input 1 must be a tensor"),
        ("y = SequenceLength(x)", "input 0 must be a sequence"),
        ("y = SplitToSequence <axis = 1> (x, zero)", "must be positive"),
        ("s = SequenceConstruct(x)  y = Relu(s)", "Relu"),
        ("o = Optional <type = float[2]> ()  y = OptionalGetElement(o)", "has no element"),
    ] {
        let model = with("y", body);
        let inputs = check::generate_inputs(&model, &InputOptions::default()).unwrap();
        assert_contains(&run(Engine::Native, &model, &inputs).unwrap_err().to_string(), cause);
    }
}
