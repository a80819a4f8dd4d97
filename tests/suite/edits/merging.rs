//! Joining two models.

use graphwright::Result;
use graphwright::check::{self, Engine, Tensors, Verdict, VerifyOptions};
use graphwright::convert::{self, MergeOptions};
use graphwright::ir::Model;
use graphwright::tensor::Tensor;
use graphwright::text;

use super::{generated, pairs, run};
use crate::cli::Workspace;
use crate::deployment::names;
use crate::support::{HEADER, assert_contains, model, require};

fn merge(first: &Model, second: &Model, connect: &[(&str, &str)]) -> Result<Model> {
    let mut options = MergeOptions::default();
    options.connect = pairs(connect);
    Ok(convert::merge(first, second, &options)?.model)
}

fn verdict(parts: [&Model; 2], connect: &[(&str, &str)], merged: &Model) -> Verdict {
    require(&[Engine::Ort]);
    check::verify_merge(parts, &pairs(connect), merged, &VerifyOptions::default()).unwrap().verdict
}

/// A function and a subgraph, whose names are the same whatever the operator.
fn with_function(op: &str) -> Model {
    let imports = r#"opset_import: ["" : 17, "local" : 1]"#;
    text::parse(&format!(
        r#"<ir_version: 8, {imports}>
        g (float[N] x) => (float[N] y) <float w = {{3}}, bool yes = {{1}}> {{
            t = local.F(x)
            y = If(yes) <then_branch = a () => (float[N] u) {{ u = {op}(t, w) }}, else_branch = b () => (float[N] v) {{ v = Neg(t) }}>
        }}
        <domain: "local", {imports}> F (p) => (q) {{ q = {op}(p, p) }}"#
    ))
    .unwrap()
}

#[test]
fn values_functions_and_subgraphs_of_one_name_stay_apart() {
    let (first, second) = (with_function("Add"), with_function("Mul"));
    let merged = merge(&first, &second, &[("y", "x")]).unwrap();
    let outputs = run(&merged, &Tensors::from([("x".to_owned(), Tensor::vector([1f32, -2.0]))]));
    assert_eq!(outputs["y"], Tensor::vector([75f32, 3.0]));
    assert_eq!(verdict([&first, &second], &[("y", "x")], &merged), Verdict::Same);
    assert_eq!(verdict([&second, &first], &[("y", "x")], &merged), Verdict::Different);
}

#[test]
fn the_older_model_keeps_its_meaning_in_the_newer_opset() {
    let graph = "g (float[N,2,3] x) => (float[N,2,3] y) { y = Softmax(x) }";
    let (old, new) =
        (text::parse(&format!(r#"<ir_version: 3, opset_import: ["" : 9]> {graph}"#)).unwrap(), model(graph));
    for parts in [[&old, &new], [&new, &old]] {
        let merged = merge(parts[0], parts[1], &[("y", "x")]).unwrap();
        assert_eq!((merged.opset(), verdict(parts, &[("y", "x")], &merged)), (17, Verdict::Same));
    }
}

#[test]
fn a_name_of_a_size_means_nothing_in_the_other_model() {
    let first = model("g (float[n,k] x) => (float[k,n] y) { y = Transpose(x) }");
    let second = model("g (float[n,m] a, float[m,k] b) => (float[n,k] c) { c = MatMul(a, b) }");
    let merged = merge(&first, &second, &[("y", "a")]).unwrap();
    assert_contains(&text::print(&merged), "(float[n,k] x, float[n,k_1] b) => (float[k,k_1] c)");
    let zeros =
        |name: &str, columns: usize| (name.to_owned(), Tensor::new(&[2, columns], vec![0f32; 2 * columns]).unwrap());
    assert_eq!(run(&merged, &Tensors::from([zeros("x", 3), zeros("b", 5)]))["c"].shape(), [3, 5]);

    let fixed = model("g (float[4,m] a) => (float[4,m] c) { c = Neg(a) }");
    assert_contains(&text::print(&merge(&first, &fixed, &[("y", "a")]).unwrap()), "(float[n,4] x) => (float[4,n] c)");
}

#[test]
fn an_input_can_be_shared_and_a_connected_one_returned() {
    let first = model("g (float[N] x, float[N] mask) => (float[N] y, float[N] z) { y = Mul(x, mask)  z = Neg(x) }");
    let second = model("g (float[N] h, float[N] mask) => (float[N] sum, float[N] h) { sum = Add(h, mask) }");
    let connect = [("y", "h"), ("mask", "mask")];
    let merged = merge(&first, &second, &connect).unwrap();
    assert_eq!(names(&merged), [vec!["x", "mask"], vec!["z", "sum", "h"]]);
    assert_eq!(run(&merged, &generated(&first))["h"], run(&first, &generated(&first))["y"]);
    assert_eq!(verdict([&first, &second], &connect, &merged), Verdict::Same);
}

#[test]
fn what_does_not_fit_is_named_on_both_sides() {
    let first = model("g (float[N,4] x) => (float[N,4] features) { features = Neg(x) }");
    for (inputs, output, input, cause) in [
        ("float[N,4] a", "featurs", "a", "the first model: the model has no output or input `featurs`"),
        ("float[N,4] a", "features", "b", "did you mean `a`?"),
        (
            "double[N,4] a",
            "features",
            "a",
            "`features` of the first model is float[N,4], but `a` of the second takes double[N,4]",
        ),
        ("float[N,5] a", "features", "a", "takes float[N,5]"),
        ("float[N] a", "features", "a", "takes float[N]"),
        ("seq(float[N,4]) a", "features", "a", "takes seq("),
        (
            "float[N,4] a, float x",
            "features",
            "a",
            "the input `x` of the first model clashes with the input `x` of the second",
        ),
    ] {
        let second = model(&format!("g ({inputs}) => (b) {{ b = Identity(a) }}"));
        assert_contains(&merge(&first, &second, &[(output, input)]).unwrap_err().to_string(), cause);
    }
}

#[test]
fn another_domain_moves_only_where_its_nodes_keep_their_meaning() {
    let with = |domain: &str, version: i64, node: &str| {
        let header = format!(r#"<ir_version: 8, opset_import: ["" : 17, "{domain}" : {version}]>"#);
        text::parse(&format!("{header} g (float[N,1] x) => (float[N,1] y) {{ y = {node}(x) }}")).unwrap()
    };
    let scaler = with("ai.onnx.ml", 1, "ai.onnx.ml.Scaler <scale = [2.0], offset = [1.0]> ");
    let merged = merge(&scaler, &with("ai.onnx.ml", 3, "ai.onnx.ml.Binarizer"), &[("y", "x")]).unwrap();
    assert_eq!(merged.header.opsets.version("ai.onnx.ml"), Some(3));
    let merged = merge(&with("own", 1, "own.Op"), &with("own", 2, "Neg"), &[("y", "x")]).unwrap();
    assert_eq!(merged.header.opsets.version("own"), Some(1));
    let error = merge(&with("own", 1, "own.Op"), &with("own", 2, "own.Op"), &[("y", "x")]).unwrap_err();
    assert_contains(&error.to_string(), "version 1 of the domain `own` and the second version 2");
}

#[test]
fn the_command_reports_the_interface_and_writes_nothing_without_a_verdict() {
    require(&[Engine::Ort]);
    let workspace = Workspace::new();
    workspace.write("neg.onnxtxt", &format!("{HEADER} g (float[B,3] a) => (float[B,3] b) {{ b = Neg(a) }}"));
    let report =
        workspace.json("merge six.onnxtxt neg.onnxtxt --connect y=a -o out.onnx --keep-outputs --verify --dim N=5", 0);
    assert_eq!(report["outputs"], serde_json::json!({"y": "float[N,3]", "b": "float[N,3]"}));
    assert_eq!([&report["verification"]["verdict"], &report["written"][0]["path"]], ["same", "out.onnx"]);

    workspace.write("zero.onnxtxt", &format!("{HEADER} g (float[B,3] a) => (float[B,3] b) {{ b = Sub(a, a) }}"));
    workspace.run("merge six.onnxtxt zero.onnxtxt --connect y=a -o blank.onnx --verify", 2);
    assert!(!workspace.path("blank.onnx").exists());
}

#[test]
fn a_fixed_size_that_the_first_model_computes_is_warned_of_and_verified_where_it_holds() {
    require(&[Engine::Ort]);
    let workspace = Workspace::new();
    workspace
        .write("a.onnxtxt", &format!("{HEADER} g (float[L] x) => (float[?] y) {{ y = Concat <axis = 0> (x, x) }}"));
    workspace.write("b.onnxtxt", &format!("{HEADER} g (float[22] y) => (float[22] z) {{ z = Neg(y) }}"));
    let command = "merge a.onnxtxt b.onnxtxt --connect y=y -o out.onnx --verify";
    assert_contains(&workspace.run(command, 2).stderr, "give sizes with --dim");
    assert_contains(&workspace.run(&format!("{command} --dim L=11"), 0).stderr, "axis 0 of `y` varies");
}
