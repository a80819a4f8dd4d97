//! Conversions for deployment: sizes, the batch, cutting, labels and float16.

use graphwright::check::{self, BatchCheck, Census, Engine, Verdict, VerifyOptions};
use graphwright::convert::{self, HalfOptions, Halving, Kept};
use graphwright::ir::{Model, Notes};
use graphwright::passes::{self, Options};
use graphwright::text;

use crate::support::{assert_contains, model, require};

fn on_ort() -> VerifyOptions {
    require(&[Engine::Ort]);
    let mut options = VerifyOptions::default();
    options.engine = Some(Engine::Ort);
    options
}

pub fn names(model: &Model) -> [Vec<&str>; 2] {
    let main = &model[model.main()];
    [main.inputs(), main.outputs()].map(|ports| ports.iter().map(|port| model[port.value()].name.as_str()).collect())
}

#[test]
fn a_fixed_shape_spreads_by_name_and_lets_sizes_fold() {
    let mut model = model("g (float[N,S] x, float[N] z) => (int64[1] y, float[N] w) { y = Shape(z) w = Neg(z) }");
    convert::fix_shape(&mut model, "x", &[3, 7]).unwrap();
    passes::optimize(&mut model, &Options::default()).unwrap();
    let printed = text::print(&model);
    assert_contains(&printed, "(float[3,7] x, float[3] z) => (int64[1] y, float[3] w)");
    assert_contains(&printed, "y = {3}");
}

#[test]
fn sizes_that_do_not_fit_are_named() {
    let mut model = model("g (float[N,N,4] x) => (float[N,N,4] y) { y = Neg(x) }");
    let before = text::print(&model);
    assert_contains(&convert::fix_dim(&mut model, "batch", 1).unwrap_err().to_string(), "it has N");
    for (shape, cause) in [(&[2, 2][..], "3 axes"), (&[2, 2, 5], "has size 4")] {
        assert_contains(&convert::fix_shape(&mut model, "x", shape).unwrap_err().to_string(), cause);
    }
    assert_eq!(text::print(&model), before);
}

#[test]
fn a_placeholder_or_a_repeated_name_spreads_no_size() {
    for name in ["None", "side"] {
        let mut model =
            model(&format!("g (float[{name},{name}] x, float[{name}] z) => (float[{name}] y) {{ y = Neg(z) }}"));
        convert::fix_shape(&mut model, "x", &[3, 7]).unwrap();
        assert_contains(&text::print(&model), &format!("(float[3,7] x, float[{name}] z) => (float[{name}] y)"));
    }
    let mut fixed = model("g (float[1] x) => (float[1] y) { y = Neg(x) }");
    assert_contains(&convert::free_batch(&mut fixed, "None").unwrap_err().to_string(), "any size");
}

#[test]
fn a_size_must_fit_an_inputs_default() {
    let mut model = model("g (float[N] x, float[N] w) => (float[N] y) { y = Add(x, w) }");
    let weight = model[model.main()].inputs()[1].value();
    model.set_initializer(weight, graphwright::tensor::Tensor::vector([1f32, 2.0]));
    assert_contains(&convert::fix_shape(&mut model, "x", &[3]).unwrap_err().to_string(), "default of `w` has size 2");
    convert::fix_dim(&mut model, "N", 2).unwrap();
}

#[test]
fn a_baked_batch_is_repaired() {
    let cases = [
        // A class token and a bias, each repeated for the batch.
        "g (float[2,1,2] x) => (float[2,2,2] y) <float[2,1,2] token = {1, 2, 1, 2}, float[2,1,1] b = {5, 5}>
         { c = Concat <axis = 1> (token, x) y = Add(c, b) }",
        "g (float[1,1,2] x) => (float[1,2,2] y) <float[1,1,2] token = {1, 2}> { y = Concat <axis = 1> (token, x) }",
        // Heads merged into the batch and split off again.
        "g (float[1,2,3] x) => (float[1,6] y) <int64[2] merged = {2, 3}, int64[2] flat = {1, 6}>
         { a = Reshape(x, merged) b = Softmax(a) y = Reshape(b, flat) }",
        // The batch as the minor part of a merged axis.
        "g (float[2,3,4] x) => (float[2,3,4] y) <int64[2] rows = {6, 4}, int64[3] back = {3, 2, 4}>
         { t = Transpose <perm = [1, 0, 2]> (x) a = Reshape(t, rows) b = Softmax(a) c = Reshape(b, back)
           y = Transpose <perm = [1, 0, 2]> (c) }",
        "g (float[3,S,4] x) => (float[3,S,2,2] y) <int64[4] heads = {3, -1, 2, 2}> { y = Reshape(x, heads) }",
        "g (float[2,1] x) => (float[2,3] y) <int64[2] wide = {2, 3}> { y = Expand(x, wide) }",
        "g (float[1,1,2,2] x) => (float[1,1,4,4] y) <int64[4] sizes = {1, 1, 4, 4}> { y = Resize(x, , , sizes) }",
        "g (float[1,3,1] x) => (float[1,1,1] y) <float[1,1,1] w = {0.5}, float[1,1,1] start = {0.25}>
         { t = Transpose <perm = [1, 0, 2]> (x) all, y = RNN <hidden_size = 1> (t, w, w, , , start) }",
    ];
    for case in cases {
        let fixed = model(case);
        let mut freed = fixed.clone();
        convert::free_batch(&mut freed, "N").unwrap();
        passes::optimize(&mut freed, &Options::default()).unwrap();
        let tried = check::verify_batch(&fixed, &freed, "N", &on_ort());
        assert!(
            matches!(&tried, Ok(BatchCheck::Holds(sizes)) if sizes.len() == 2),
            "{tried:?}\n{}",
            text::print(&freed)
        );
    }
}

#[test]
fn a_constant_that_differs_between_entries_is_caught() {
    let fixed = model("g (float[2,1] x) => (float[2,1] y) <float[2,1] b = {1, 2}> { y = Add(x, b) }");
    let mut freed = fixed.clone();
    convert::free_batch(&mut freed, "N").unwrap();
    let Ok(BatchCheck::Fails(found)) = check::verify_batch(&fixed, &freed, "N", &on_ort()) else { panic!("it holds") };
    assert_contains(&found.summary(), "`y` differs");
}

#[test]
fn cutting_keeps_the_part_between_the_names() {
    let whole = model(
        "g (float[N,2] x, float[N,2] z) => (float[N,2] y) <float[2] w = {1, 2}>
         { a = Mul(x, w) b = Relu(a) c = Neg(b) y = Add(c, z) }",
    );
    let mut part = whole.clone();
    convert::cut(&mut part, &["a".into()], &["c".into()]).unwrap();
    part.verify().unwrap();
    assert_eq!(names(&part), [["a"], ["c"]]);
    assert_eq!((Census::of(&part).nodes, Census::of(&part).weight_bytes), (2, 0));
    assert_contains(&text::print(&part), "(float[N,2] a) => (float[N,2] c)");

    let refusal = |from: &str, to: &str| convert::cut(&mut whole.clone(), &[from.into()], &[to.into()]).unwrap_err();
    assert_contains(&refusal("c", "a").to_string(), "no output depends on the new input `c`");
    assert_contains(&refusal("bb", "c").to_string(), "did you mean `b`");
}

#[test]
fn stripping_spares_the_models_metadata() {
    let mut model = model("g (float[2] x) => (float[2] y) { y = Neg(x) }");
    let node = model.all_nodes()[0];
    model[node].notes = Notes::new(Some("line 7".into()), vec![("stack".into(), "trace".into())], Default::default());
    convert::set_metadata(&mut model, "labels", Some("a,b")).unwrap();
    convert::strip(&mut model);
    assert!(model[node].notes.is_empty());
    assert_eq!(model.header.notes.metadata(), [("labels".into(), "a,b".into())]);
    convert::set_metadata(&mut model, "labels", None).unwrap();
    assert!(convert::set_metadata(&mut model, "labels", None).is_err());
}

/// Converts, and requires the original's answers.
#[track_caller]
fn halve(graph: &str, options: &HalfOptions) -> (String, Halving) {
    let original = model(graph);
    let mut half = original.clone();
    let halving = convert::to_half(&mut half, options).unwrap();
    half.verify().unwrap();
    let mut comparing = on_ort();
    comparing.fp16 = true;
    assert_eq!(check::verify(&original, &half, &comparing).unwrap().verdict, Verdict::Same, "{}", text::print(&half));
    (text::print(&half), halving)
}

#[test]
fn float16_takes_the_fewest_casts() {
    // Joining the two inputs first takes one Cast, where converting each would take two.
    let graph = "g (float[N,2] x, float[N,2] z) => (float[N,2] y) <float[2,2] w = {1, 2, 3, 4}>
        { s = Add(x, z) p = MatMul(s, w) y = Relu(p) }";
    let (printed, halving) = halve(graph, &HalfOptions::default());
    assert_eq!((halving.casts, halving.converted, halving.kept[&Kept::FewerCasts]), (2, 2, 1));
    assert_contains(&printed, "float16[2,2] w");

    let mut options = HalfOptions::default();
    options.keep = vec!["p".into()];
    assert_eq!(halve(graph, &options).1.casts, 0);
}

#[test]
fn what_would_overflow_stays_float32() {
    let masked = "g (float[N,2] x) => (float[N,2] y) <float[2,2] w = {1, 0, 0, 1}, float[2] mask = {-1e9, -2e9}>
        { p = MatMul(x, w) m = Add(p, mask) t = Identity(m) s = Softmax(t) y = MatMul(s, w) }";
    assert_eq!(halve(masked, &HalfOptions::default()).1.kept[&Kept::OutOfRange], 3);

    let normalized =
        "g (float[N,2] x) => (float[N,2] y) <float[2,2] w = {3000, 0, 0, 3000}, float[2,2] v = {1, 0, 0, 1}>
        { p = MatMul(x, w) q = Mul(p, p) m = ReduceMean <axes = [1]> (q) r = Sqrt(m) n = Div(p, r) y = MatMul(n, v) }";
    assert_eq!(halve(normalized, &HalfOptions::default()).1.kept[&Kept::Sensitive], 4);
}

#[test]
fn float16_reaches_into_branches_and_spares_scales() {
    let graph = "g (bool c, float[1,1,2,2] x) => (float[1,1,4,4] y) <float[2,2] w = {1, 2, 3, 4}, float[4] twice = {1, 1, 2, 2}> {
        y = If(c) <then_branch = a () => (float[1,1,4,4] p) { m = MatMul(x, w) p = Resize(m, , twice) },
                   else_branch = b () => (float[1,1,4,4] q) { q = Resize(x, , twice) }> }";
    let (printed, _) = halve(graph, &HalfOptions::default());
    assert_contains(&printed, "float16[2,2] w");
    assert_contains(&printed, "float[4] twice");
}

#[test]
fn a_model_that_trains_is_left_alone() {
    let plain = model("g (float[2] x) => (float[2] y) <float[2] w = {1, 1}> { a = Mul(x, w) y = Neg(a) }");
    // An empty entry of field 20, `training_info`.
    let bytes = [graphwright::onnx::encode(&plain).unwrap(), vec![0xa2, 0x01, 0x00]].concat();
    let record = passes::optimize(&mut graphwright::onnx::decode(bytes.into()).unwrap(), &Options::default()).unwrap();
    assert!(record.rewrites.is_empty());
    assert_contains(&record.hints[0], "training_info");
}
