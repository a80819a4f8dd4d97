//! What `--fp16` must keep in float32. ONNX Runtime's CPU provider hides most rounding, so the types are checked too.

use graphwright::check::{self, Engine, SessionOptions, Tensors};
use graphwright::convert::{self, HalfOptions};
use graphwright::infer::Facts;
use graphwright::ir::{DimSize, Model, TensorType};
use graphwright::tensor::{DType, Tensor};
use graphwright::text;

use crate::support::require;

/// Weights without data: `ids` counts up from 0, and the others are small, with some elements that vanish.
fn parse(graph: &str) -> Model {
    let fill = |name: &str, declared: &TensorType| {
        let sizes = declared.shape.as_ref()?.iter().map(|dim| match dim.size {
            DimSize::Value(size) => Some(size as usize),
            _ => None,
        });
        let shape: Vec<usize> = sizes.collect::<Option<_>>()?;
        let element = |at: usize| if name == "ids" { at as f32 } else { (at as f32).sin() / 8.0 + 1e-9 };
        Tensor::new(&shape, (0..shape.iter().product()).map(element).collect()).ok()
    };
    text::parse_with(&format!("<ir_version: 8, opset_import: [\"\" : 17, \"local\" : 1]>\n{graph}"), fill).unwrap()
}

/// Converts, and requires the named values to have these precisions and ONNX Runtime to run the result.
#[track_caller]
fn assert_precisions(graph: &str, single: &str, half: &str) {
    let mut model = parse(graph);
    convert::to_half(&mut model, &HalfOptions::default()).unwrap();
    let (facts, printed) = (Facts::of(&model), text::print(&model));
    let values: Vec<_> = model.nested_graphs(model.main()).into_iter().flat_map(|graph| model.values(graph)).collect();
    for (names, dtype) in [(single, DType::F32), (half, DType::F16)] {
        for name in names.split_whitespace() {
            let value = *values.iter().find(|&&value| model[value].name == name).unwrap();
            assert_eq!(facts.get(value).dtype, Some(dtype), "`{name}` in\n{printed}");
            let is_rounded = printed.contains(&format!("Cast <to = 10> ({name})"));
            assert!(dtype == DType::F16 || !is_rounded, "`{name}` is rounded in\n{printed}");
        }
    }
    require(&[Engine::Ort]);
    let inputs: Tensors = check::generate_inputs(&model, &check::InputOptions::default()).unwrap();
    Engine::Ort.load(&model, &SessionOptions::default()).unwrap().run(&inputs).unwrap();
}

#[test]
fn what_decides_an_angle_or_an_index_keeps_its_digits() {
    for reader in ["Sin(a)", "Tan(a)", "Floor(a)", "Cast <to = 7> (a)", "Greater(a, rates)", "ArgMax(a)"] {
        for product in ["MatMul(t, rates)", "Gemm(t, rates)", "Einsum <equation = \"ij,jk->ik\"> (t, rates)"] {
            let graph = format!(
                "g (float[4,1] t, float[4,32] x) => (r, y) <float[1,2] rates = {{1, 0.1}}, float[32,32] w>
                {{ a = {product}  r = {reader}  y = MatMul(x, w) }}"
            );
            assert_precisions(&graph, "t rates a", "w");
        }
    }
}

#[test]
fn the_layers_before_a_decision_are_converted() {
    let graph = "g (float[4,32] x) => (y) <float[32,32] v, float[32,2] w, float limit = {0.3}>
        { h = MatMul(x, v)  r = Relu(h)  p = MatMul(r, w)  s = Sigmoid(p)  y = Greater(s, limit) }";
    assert_precisions(graph, "s limit", "v r w p");
}

#[test]
fn ids_past_2048_are_kept_until_they_meet_features() {
    let looked_up = "g (int64[1] at) => (y) <float[5000] ids> { id = Gather(ids, at)  y = Neg(id) }";
    assert_precisions(looked_up, "ids id", "");
    let cast = "g (int16[4,1] n, float[4,1] keep, float[4,32] x) => (d, y) <float[1,2] pair = {1, 1}, float[32,32] w> {
        f = Cast <to = 1> (n)  kept = Mul(f, keep)  d = MatMul(kept, pair)
        h = MatMul(x, w)  scaled = Mul(h, f)  y = MatMul(scaled, w) }";
    assert_precisions(cast, "f kept pair", "w");
}

#[test]
fn one_tiny_element_counts_in_a_divisor_and_not_in_a_weight() {
    for reader in ["Div(h, s)", "Reciprocal(s)", "Log(s)", "Sqrt(s)", "Pow(s, root)"] {
        let graph = format!(
            "g (float[4,32] x) => (y) <float[32,2] w, float[2] floor = {{1e-9, 1}}, float root = {{-0.5}}, float[2,2] v>
            {{ h = MatMul(x, w)  r = Relu(h)  s = Max(r, floor)  q = {reader}  t = Tanh(q)  y = MatMul(t, v) }}"
        );
        assert_precisions(&graph, "floor s", "w v");
    }
    let normalized =
        "g (int64[1] at) => (y) <float[200,32] table, float[32,32] w, float two = {2}, float e = {1e-12}> {
        x = Gather(table, at)  q = Pow(x, two)  m = ReduceMean <axes = [1]> (q)  p = Add(m, e)  s = Sqrt(p)
        n = Div(x, s)  y = MatMul(n, w) }";
    assert_precisions(normalized, "e p s", "table w");
}

#[test]
fn what_a_tiny_divisor_amplifies_stays_in_range() {
    let graph = "g (float[4,32] x) => (y) <float[1] small = {1e-9}, float[32,32] v, float[32,32] w, float[32,32] u>
        { d = Div(x, small)  a = MatMul(d, v)  b = MatMul(a, w)  t = Tanh(b)  y = MatMul(t, u) }";
    assert_precisions(graph, "x d a b", "u");
}

#[test]
fn precision_is_followed_through_bodies() {
    let start = "g (bool c, float[4,1] t) => (y) <float[1,2] rates = {1, 0.1}, int64 twice = {2}";
    for rest in [
        "> { a = MatMul(t, rates)  y = local.Wave(a) }
        <domain: \"local\", opset_import: [\"\" : 17]> Wave (p) => (q) { n = Neg(p)  q = Cos(n) }",
        "> { b = If(c) <then_branch = l () => (float[4,2] a) { a = MatMul(t, rates) },
                        else_branch = r () => (float[4,2] z) { z = Mul(t, rates) }>
             y = Cos(b) }",
        "> { a = MatMul(t, rates)
             y = Scan(a) <num_scan_inputs = 1, body = b (float[2] row) => (float[2] o) { o = Sin(row) }> }",
        ", float[4,2] zero> { last, y = Loop(twice, c, zero) <body = b (int64 i, bool on, float[4,2] s)
             => (bool again, float[4,2] a, float[4,2] o) { again = Identity(on)  o = Sin(s)  a = MatMul(t, rates) }> }",
    ] {
        assert_precisions(&format!("{start}{rest}"), "t rates a", "");
    }
    let returned = "g (int64[4,1] n) => (y) <float[2,1] pair = {1, 1}> { f = local.Count(n)  y = MatMul(f, pair) }
        <domain: \"local\", opset_import: [\"\" : 17]> Count (p) => (q) { s = Shape(p)  m = Mul(p, s)  q = Cast <to = 1> (m) }";
    assert_precisions(returned, "f pair", "");
}

#[test]
fn declared_values_follow_their_precision() {
    let mut model =
        parse("g (float[4,32] x) => (float[4,32] y) <float[32,32] w> { h = MatMul(x, w)  y = MatMul(h, w) }");
    let main = model.main();
    let declared = model[main].inputs()[0].info.clone();
    model[main].value_info = ["h", "y"].map(|name| (name.to_owned(), declared.clone())).into();
    convert::to_half(&mut model, &HalfOptions::default()).unwrap();
    let dtypes: Vec<_> = model[main].value_info.iter().map(|(_, info)| info.tensor().unwrap().dtype).collect();
    assert_eq!(dtypes, [DType::F16, DType::F32]);
}
