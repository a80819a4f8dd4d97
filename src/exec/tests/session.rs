//! What callers see: messages, defaults, arrays, and sharing a plan.

use ndarray::array;

use super::*;

const SCALE: &str =
    "g (float[N,2] x, float[2,2] w) => (float[N,2] y) <float[2,2] w = {2, 0, 0, 3}> { y = MatMul(x, w) }";

fn plan(graph: &str) -> Plan {
    Plan::new(&model(graph), &Options::default().with_threads(2)).unwrap()
}

#[test]
fn all_missing_operators_are_named_before_anything_runs() {
    let graph = "g (bool c) => (float[] y) { a = local.Foo(c)
        y = If(c) <then_branch = t () => (float[] b) { b = local.Bar(a) }, else_branch = e () => (float[] d) { d = local.Foo(a) }> }";
    let message = Plan::new(&model(graph), &Options::default()).unwrap_err().to_string();
    assert_eq!(message, "the native engine does not implement local.Foo (node `a`), local.Bar (node `b`)");
}

#[test]
fn a_wrong_input_is_told_what_was_expected() {
    let plan = plan(SCALE);
    let message = |name: &str, tensor| plan.run(&Feed::from([(name.to_owned(), tensor)])).unwrap_err().to_string();
    let floats = |shape| random(DType::F32, shape, 0);
    assert_eq!(message("z", floats(&[1, 2])), "the model has no input `z`; it needs `x` (float[N,2])");
    assert_eq!(message("x", floats(&[1, 3])), "input `x` must be float[N,2], but is float[1,3]");
    assert_eq!(message("x", random(DType::F64, &[1, 2], 0)), "input `x` must be float[N,2], but is double[1,2]");
    assert_eq!(message("w", floats(&[2, 2])), "input `x` is missing; the model needs `x` (float[N,2])");
}

#[test]
fn arrays_go_in_and_out_and_a_default_can_be_overridden() {
    let plan = plan(SCALE);
    let mut session = plan.session();
    session.set_array("x", &array![[1f32, 2.0], [3.0, 4.0]].t()).unwrap();
    assert!(session.output::<f32>("y").is_err());
    session.run().unwrap();
    assert_eq!(session.output::<f32>("y").unwrap(), array![[2.0, 9.0], [4.0, 12.0]].into_dyn());
    session.set_array("w", &array![[0f32, 1.0], [1.0, 0.0]]).unwrap();
    session.run().unwrap();
    assert_eq!(session.output::<f32>("y").unwrap(), array![[3.0, 1.0], [4.0, 2.0]].into_dyn());
    assert_eq!(session.output::<i64>("y").unwrap_err().to_string(), "output `y` is float, not int64");
}

#[test]
fn outputs_survive_later_runs_and_can_be_fed_back() {
    let plan = plan(SCALE);
    let mut history = vec![Tensor::new(&[1, 2], vec![1f32, 1.0]).unwrap()];
    for step in 0..3 {
        history.push(plan.run(&Feed::from([("x".to_owned(), history[step].clone())])).unwrap()["y"].clone());
    }
    let values: Vec<_> = history.iter().map(|tensor| tensor.to_f64s().unwrap()).collect();
    assert_eq!(values, [[1.0, 1.0], [2.0, 3.0], [4.0, 9.0], [8.0, 27.0]]);
}

#[test]
fn threads_share_a_plan_at_any_batch_size() {
    let model =
        model("g (float[N,40] x, float[40,40] v) => (float[] y) { p = MatMul(x, v)  s = Softmax(p)  y = Add(s, x) }");
    let plan = Plan::new(&model, &Options::default().with_threads(2)).unwrap();
    std::thread::scope(|scope| {
        for thread in 0..3 {
            let (model, plan) = (&model, &plan);
            // More sizes than the plan keeps specializations for.
            scope.spawn(move || {
                for batch in 0..40 {
                    let feed = feed(model, batch, thread);
                    assert_close(&plan.run(&feed).unwrap(), &interpret(model, &feed), "a shared plan");
                }
            });
        }
    });
}

#[test]
fn a_session_recovers_from_a_failed_run() {
    let plan = plan("g (int64[2] i) => (float[] y) <float[3] table = {5, 6, 7}> { y = Gather(table, i) }");
    let mut session = plan.session();
    session.set_array("i", &array![0i64, 3]).unwrap();
    assert_eq!(session.run().unwrap_err().to_string(), "Gather `y`: index 3 is outside an axis of size 3");
    session.set_array("i", &array![0i64, -1]).unwrap();
    session.run().unwrap();
    assert_eq!(session.outputs().unwrap()["y"], Tensor::vector([5f32, 7.0]));
}

#[test]
fn unaligned_inputs_and_weights_are_read_correctly() {
    let unaligned = |values: [f32; 2]| {
        let padded = bytes::Bytes::from([&[0], bytemuck::cast_slice::<_, u8>(&values)].concat());
        Tensor::from_bytes(DType::F32, &[2], padded.slice(1..)).unwrap()
    };
    let graph = "g (float[2] x, float[2] w) => (float[] y) { y = Add(x, w) }";
    check_with(graph, &[("x", unaligned([1.0, 2.0])), ("w", unaligned([3.0, 4.0]))]);
}

#[test]
fn inputs_constants_and_strings_can_be_outputs() {
    let plan = plan(
        "g (string[1] s, float[1] x) => (string[2] t, float[1] x, float[1] c) <float[1] c = {4}> { t = Concat <axis = 0> (s, s) }",
    );
    let strings = |count| Tensor::from_strings(&[count], vec!["a".into(); count]).unwrap();
    let outputs =
        plan.run(&Feed::from([("s".to_owned(), strings(1)), ("x".to_owned(), Tensor::vector([2f32]))])).unwrap();
    assert_eq!(outputs.into_values().collect::<Vec<_>>(), [strings(2), Tensor::vector([2f32]), Tensor::vector([4f32])]);
}

#[test]
fn a_result_too_large_for_memory_is_an_error() {
    let plan = plan("g (float[1] x) => (float[] y) <int64[1] n = {1000000000000000}> { y = Expand(x, n) }");
    let error = plan.run(&Feed::from([("x".to_owned(), Tensor::vector([1f32]))])).unwrap_err();
    assert!(matches!(error.root(), crate::Error::Limit(_) | crate::Error::Invalid(_)), "{error}");
}

#[test]
fn random_numbers_follow_their_distribution_and_change_with_each_run() {
    let plan = plan(
        "g () => (float[] n, double[] u) { n = RandomNormal <shape = [4000], mean = 3.0, scale = 2.0, seed = 1.0> ()
            u = RandomUniformLike <dtype = 11, low = -4.0, high = -2.0> (n) }",
    );
    let outputs = plan.run(&Feed::new()).unwrap();
    let normal = ndarray::Array1::from(outputs["n"].to_f64s().unwrap());
    assert!((normal.mean().unwrap() - 3.0).abs() < 0.15 && (normal.std(0.0) - 2.0).abs() < 0.15);
    assert!(outputs["u"].to_f64s().unwrap().iter().all(|value| (-4.0..-2.0).contains(value)));
    assert_ne!(plan.run(&Feed::new()).unwrap()["n"], outputs["n"]);
}
