//! Bodies, functions, and shapes that depend on data.

use super::*;
use crate::Error;
use crate::exec::{Budget, evaluate_node};

fn run(graph: &str, inputs: &[(&str, Tensor)]) -> crate::Result<Vec<Tensor>> {
    let feed = inputs.iter().map(|(name, tensor)| (name.to_string(), tensor.clone())).collect();
    Ok(Plan::new(&model(graph), &Options::default())?.run(&feed)?.into_values().collect())
}

/// Adds the captured `step` to a sum `n` times, and scans out the sums.
const COUNTER: &str =
    "sum, sums = Loop(n, , start) <body = b (int64 i, bool go, float[1] s) => (bool on, float[1] t, float[1] u) {
    on = Identity(go)  t = Add(s, step)  u = Identity(t) }>";

#[test]
fn a_loop_carries_state_and_stacks_its_scans() {
    let graph = format!("g (int64 n, float[1] start, float[1] step) => (float[1] sum, float[] sums) {{ {COUNTER} }}");
    let count = |n: i64| {
        run(&graph, &[("n", Tensor::scalar(n)), ("start", Tensor::vector([1f32])), ("step", Tensor::vector([2f32]))])
    };
    assert_eq!(count(3).unwrap(), [Tensor::vector([7f32]), Tensor::new(&[3, 1], vec![3f32, 5.0, 7.0]).unwrap()]);
    assert_eq!(count(0).unwrap(), [Tensor::vector([1f32]), Tensor::new::<f32>(&[0, 1], vec![]).unwrap()]);
}

#[test]
fn a_loop_stops_on_its_condition_while_its_state_grows() {
    let graph = "g (float[1] x) => (float[] y) <bool yes = {1}, int64 limit = {50}> {
        y = Loop(, yes, x) <body = b (int64 i, bool go, float[] s) => (bool on, float[] t) {
            t = Concat <axis = 0> (s, x)  n = Size(t)  on = Less(n, limit) }> }";
    assert_eq!(run(graph, &[("x", Tensor::vector([2f32]))]).unwrap(), [Tensor::vector([2f32; 50])]);
}

#[test]
fn only_the_chosen_branch_runs() {
    let graph = "g (bool c, float[2] x) => (float[] y) <int64 far = {9}> { r = Relu(x)
        y = If(c) <then_branch = t () => (float[] a) { a = Neg(r) }, else_branch = e () => (float[] b) { b = Gather(r, far) }> }";
    let choose = |c: bool| run(graph, &[("c", Tensor::scalar(c)), ("x", Tensor::vector([1f32, 2.0]))]);
    assert_eq!(choose(true).unwrap(), [Tensor::vector([-1f32, -2.0])]);
    let message = choose(false).unwrap_err().to_string();
    assert!(message.starts_with("If `y`: Gather `b`: index 9"), "{message}");
}

#[test]
fn a_scan_follows_its_axes_and_directions() {
    let graph = "g (float[2] zero, float[2,3] x) => (float[] sum, float[] sums) {
        sum, sums = Scan(zero, x) <num_scan_inputs = 1, scan_input_axes = [-1], scan_input_directions = [1],
            scan_output_axes = [1], scan_output_directions = [1],
            body = b (float[2] s, float[2] column) => (float[2] t, float[2] u) { t = Add(s, column)  u = Identity(t) }> }";
    let x = Tensor::new(&[2, 3], vec![1f32, 2.0, 3.0, 4.0, 5.0, 6.0]).unwrap();
    let suffix_sums = Tensor::new(&[2, 3], vec![6f32, 5.0, 3.0, 15.0, 11.0, 6.0]).unwrap();
    assert_eq!(
        run(graph, &[("zero", Tensor::vector([0f32; 2])), ("x", x)]).unwrap(),
        [Tensor::vector([6f32, 15.0]), suffix_sums]
    );
}

#[test]
fn functions_get_their_attributes_and_defaults() {
    let graph = r#"g (float[1] x) => (float[] y) { a = local.Leak <slope = 0.25> (x)  y = local.Leak(a) }
        <domain: "local", opset_import: ["" : 23]>
        Leak <slope: float = 0.5> (v) => (r) { r = LeakyRelu <alpha: float = @slope> (v) }"#;
    assert_eq!(run(graph, &[("x", Tensor::vector([-8f32]))]).unwrap(), [Tensor::vector([-1f32])]);
}

#[test]
fn shapes_may_depend_on_data() {
    let model = model(
        "g (float[N,4] x) => (float[] y) { r = Relu(x)  s = Shape(x)  i = NonZero(r)  t = Transpose(i)
            p = GatherND(r, t)  e = Exp(p)  m = ReduceSum(e)  b = Expand(m, s)  y = Add(b, r) }",
    );
    let plan = Plan::new(&model, &Options::default()).unwrap();
    for seed in 0..60 {
        let feed = feed(&model, 1 + seed as usize % 3, seed);
        assert_close(&plan.run(&feed).unwrap(), &interpret(&model, &feed), "NonZero");
    }
}

#[test]
fn folding_keeps_to_its_budget() {
    let graph = format!(
        "g () => (float[] sums) <int64 n = {{4}}, float[1] start = {{0}}, float[1] step = {{1}}> {{ {COUNTER} }}"
    );
    let model = model(&graph);
    let fold =
        |iterations, bytes| evaluate_node(&model, model.all_nodes().pop().unwrap(), Budget::new(iterations, bytes));
    assert_eq!(fold(4, 16).unwrap()[0], Tensor::vector([4f32]));
    assert!(matches!(fold(3, 16).unwrap_err().root(), Error::Limit(_)));
    assert!(matches!(fold(4, 15).unwrap_err().root(), Error::Limit(_)));
}

#[test]
fn folding_refuses_randomness() {
    let branch = "() => (float[] r) { r = RandomNormalLike(like) }";
    let model = model(&format!(
        "g () => (float[] y) <bool c = {{1}}, float[1] like = {{0}}> {{ y = If(c) <then_branch = t {branch}, else_branch = e {branch}> }}"
    ));
    let error = evaluate_node(&model, model.all_nodes().pop().unwrap(), Budget::new(9, 99)).unwrap_err();
    assert!(error.to_string().contains("random"), "{error}");
}
