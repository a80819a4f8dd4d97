//! Runs of element-wise nodes, and operators that pick or repeat elements.

use super::*;

#[test]
fn a_run_of_elementwise_nodes_is_one_pass() {
    let special = Tensor::new(&[1, 6], vec![f32::NAN, f32::INFINITY, f32::NEG_INFINITY, -0.0, 2.5, 1e-40]).unwrap();
    let runs = [
        "a = Abs(x)  s = Sqrt(a)  l = Log(s)  m = Max(l, row, v)  y = Sub(m, x)",
        "less = Less(x, row)  r = Reciprocal(v)  y = Where(less, r, x)",
        "m = Mul(x, row)  f = Floor(m)  c = Ceil(m)  r = Round(m)  y = Sum(f, c, r)",
        "n = IsNaN(row)  e = Mul(x, row)  p = PRelu(e, v)  g = GreaterOrEqual(p, x)  y = Cast <to = 1> (g)",
        "p = Pow(x, row)  c = Clip(p, low)  y = Min(c, v)",
    ];
    for run in runs {
        let graph = format!("g (float[3,200,6] x, float[1,6] row, float[3,200,1] v, float low) => (y) {{ {run} }}");
        let kernels = check_with(&graph, &[("row", special.clone())]);
        assert!(kernels.len() <= 3 && kernels.iter().all(|&kernel| kernel == "formula"), "{run}: {kernels:?}");
    }
    assert_eq!(check(&format!("g (float[9,6] x, float[6] row, float[9,1] v) => (y) {{ {} }}", runs[0])), ["formula"]);
}

#[test]
fn a_value_that_is_needed_elsewhere_ends_a_formula() {
    let kernels =
        check("g (float[5,4] x) => (y, a, z) { a = Abs(x)  s = Sqrt(a)  n = Neg(s)  y = Add(n, s)  z = Softmax(n) }");
    assert_eq!(kernels, ["formula", "formula", "formula", "arithmetic", "softmax"]);
}

#[test]
fn quantizers_take_scales_for_an_axis_and_from_a_run() {
    let kernels = check(
        "g (float[2,3,4] x, float[3] s, int8[3] z) => (y, v) {
            q = QuantizeLinear(x, s, z)  y = DequantizeLinear(q, s, z)  d, t, u = DynamicQuantizeLinear(x)  v = DequantizeLinear(d, t, u) }",
    );
    assert!(!kernels.contains(&"evaluator"), "{kernels:?}");
}

#[test]
fn an_infinity_cast_to_an_integer_does_not_stop_a_run() {
    let graph = "g (bool[2] keep) => (y) <float[2] distances = {0, 8}, int64 zero = {0}> {
        l = Log(distances)  buckets = Cast <to = 7> (l)  y = Where(keep, buckets, zero) }";
    let feed = Feed::from([("keep".to_owned(), Tensor::vector([false, true]))]);
    assert_eq!(
        Plan::new(&model(graph), &Options::default()).unwrap().run(&feed).unwrap()["y"],
        Tensor::vector([0i64, 2])
    );
}

#[test]
fn resizing_padding_and_shuffling_have_steps() {
    let nodes = [
        r#"Resize(p, , twice)"#,
        r#"Resize <mode = "linear"> (p, , odd)"#,
        r#"Resize <mode = "cubic", coordinate_transformation_mode = "align_corners"> (x, , odd)"#,
        r#"Pad <mode = "reflect"> (p, pads)"#,
        r#"Pad <mode = "edge"> (x, pads)"#,
        r#"Pad <mode = "wrap"> (x, pads)"#,
        r#"Slice(p, ends, starts, axes, steps)"#,
        r#"Tile(p, repeats)"#,
        r#"SpaceToDepth <blocksize = 2> (p)"#,
        r#"DepthToSpace <blocksize = 2, mode = "CRD"> (x)"#,
        r#"ReduceSumSquare(p, axes)"#,
    ];
    for node in nodes {
        let kernels = check(&format!(
            "g (float[2,4,4,6] x) => (y) <float[4] twice = {{1,1,2,2}}, float[4] odd = {{1,1,1.5,0.7}}, int64[8] pads = {{0,0,2,1,0,1,0,3}},
                int64[2] ends = {{-1,4}}, int64[2] starts = {{0,0}}, int64[2] axes = {{1,3}}, int64[2] steps = {{-1,-2}}, int64[4] repeats = {{1,2,1,3}}> {{
                p = MaxPool <kernel_shape = [1,1]> (x)  y = {node} }}"
        ));
        assert!(!kernels.contains(&"evaluator"), "{node}: {kernels:?}");
    }
}
